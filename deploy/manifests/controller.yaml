apiVersion: apps/v1
kind: Deployment
metadata:
  name: dunnage
  namespace: dunnage-system
  labels:
    app.kubernetes.io/name: dunnage
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: dunnage
  template:
    metadata:
      labels:
        app.kubernetes.io/name: dunnage
    spec:
      serviceAccountName: dunnage
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      # The controller takes up to 25 s to stop its runs, and then gives up its Lease.
      terminationGracePeriodSeconds: 40
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: controller
          image: example.com/dunnage
          args:
            - controller
            - --system-namespace=$(POD_NAMESPACE)
            - --health-address=:8081
            - --metrics-address=:8080
          env:
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
            # The container's memory limit, minus 1 GiB for the child processes that load sources, minus a margin.
            - name: GOMEMLIMIT
              value: 900MiB
          ports:
            - name: metrics
              containerPort: 8080
            - name: health
              containerPort: 8081
          livenessProbe:
            httpGet:
              path: /healthz
              port: health
            periodSeconds: 20
            timeoutSeconds: 5
          readinessProbe:
            httpGet:
              path: /readyz
              port: health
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
            - name: downloads
              mountPath: /tmp
      volumes:
        - name: downloads
          emptyDir:
            sizeLimit: 4Gi
