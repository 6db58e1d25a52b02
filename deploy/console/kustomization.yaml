# The console behind oauth2-proxy, for a cluster whose API server accepts the ID tokens of an OpenID Connect provider.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: dunnage-console
resources:
  - base
  - service.yaml
patches:
  - path: proxy.yaml
# Name an image of oauth2-proxy 7 here.
images:
  - name: example.com/oauth2-proxy
    newName: example.com/oauth2-proxy
    newTag: latest
