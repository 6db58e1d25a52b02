# A Gadget that another team created.
apiVersion: example.com/v1
kind: Gadget
metadata:
  name: theirs
  namespace: default
  finalizers: [example.com/clean-up]
