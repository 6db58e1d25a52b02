apiVersion: v1
kind: Service
metadata:
  name: console
  annotations:
    service.beta.openshift.io/serving-cert-secret-name: console-tls
spec:
  selector:
    app.kubernetes.io/name: dunnage-console
  ports:
    - name: https
      port: 443
      targetPort: proxy
---
apiVersion: route.openshift.io/v1
kind: Route
metadata:
  name: console
spec:
  to:
    kind: Service
    name: console
  port:
    targetPort: https
  tls:
    termination: reencrypt
    insecureEdgeTerminationPolicy: Redirect
