# Put an Ingress or a Gateway with TLS in front of this.
apiVersion: v1
kind: Service
metadata:
  name: console
spec:
  selector:
    app.kubernetes.io/name: dunnage-console
  ports:
    - name: http
      port: 80
      targetPort: proxy
