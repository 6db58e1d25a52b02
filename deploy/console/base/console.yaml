# No role is bound to this account, and the console's container does not get its token.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: console
automountServiceAccountToken: false
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: console
  labels:
    app.kubernetes.io/name: dunnage-console
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: dunnage-console
  template:
    metadata:
      labels:
        app.kubernetes.io/name: dunnage-console
    spec:
      serviceAccountName: console
      automountServiceAccountToken: false
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: console
          image: example.com/dunnage
          args:
            - console
            - --behind-proxy
            - --listen=:8484
            - --server=https://kubernetes.default.svc
            - --certificate-authority=/etc/cluster/ca.crt
          env:
            - name: GOMEMLIMIT
              value: 1700MiB
          ports:
            - name: console
              containerPort: 8484
          livenessProbe:
            httpGet:
              path: /healthz
              port: console
            periodSeconds: 20
            timeoutSeconds: 5
          readinessProbe:
            httpGet:
              path: /healthz
              port: console
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests:
              cpu: 100m
              memory: 128Mi
            limits:
              cpu: "2"
              memory: 2Gi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: cluster-ca
              mountPath: /etc/cluster
              readOnly: true
      volumes:
        - name: cluster-ca
          configMap:
            name: kube-root-ca.crt
---
# Other Pods reach only the proxy. The console's own port is for the proxy and the kubelet's probes.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: console
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: dunnage-console
  policyTypes: [Ingress]
  ingress:
    - ports:
        - port: proxy
