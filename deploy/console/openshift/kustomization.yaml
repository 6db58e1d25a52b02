# The console behind OpenShift's oauth-proxy.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: dunnage-console
resources:
  - ../base
  - route.yaml
patches:
  - path: proxy.yaml
# Name the image that "oc adm release info --image-for=oauth-proxy" prints here.
images:
  - name: example.com/oauth-proxy
    newName: example.com/oauth-proxy
    newTag: latest
