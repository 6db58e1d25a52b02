apiVersion: apps/v1
kind: Deployment
metadata:
  name: console
spec:
  template:
    spec:
      containers:
        - name: proxy
          image: example.com/oauth-proxy
          args:
            - --provider=openshift
            - --https-address=:8443
            - --http-address=
            - --tls-cert=/etc/tls/tls.crt
            - --tls-key=/etc/tls/tls.key
            - --upstream=http://127.0.0.1:8484/
            # A ServiceAccount as the OAuth client gets no token for other namespaces, so this is an OAuthClient. See docs/guides/console.md.
            - --client-id=dunnage-console
            - --client-secret-file=/etc/proxy/client-secret
            - --cookie-secret-file=/etc/proxy/cookie-secret
            - --scope=user:full
            # This sends the visitor's token as X-Forwarded-Access-Token.
            - --pass-access-token=true
            - --pass-basic-auth=false
            # The session must end before its token does, which by default is after 24 hours.
            - --cookie-expire=8h
            - --cookie-samesite=lax
            - --skip-provider-button=true
          ports:
            - name: proxy
              containerPort: 8443
          readinessProbe:
            httpGet:
              scheme: HTTPS
              path: /oauth/healthz
              port: proxy
          resources:
            requests:
              cpu: 10m
              memory: 32Mi
            limits:
              cpu: "1"
              memory: 256Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: tls
              mountPath: /etc/tls
              readOnly: true
            - name: proxy
              mountPath: /etc/proxy
              readOnly: true
            - name: account
              mountPath: /var/run/secrets/kubernetes.io/serviceaccount
              readOnly: true
      volumes:
        - name: tls
          secret:
            secretName: console-tls
        - name: proxy
          secret:
            secretName: console-proxy
        # The proxy finds the OAuth server and its certificate with the account's token, which needs no role for that.
        - name: account
          projected:
            sources:
              - serviceAccountToken:
                  path: token
              - configMap:
                  name: kube-root-ca.crt
              - downwardAPI:
                  items:
                    - path: namespace
                      fieldRef:
                        fieldPath: metadata.namespace
