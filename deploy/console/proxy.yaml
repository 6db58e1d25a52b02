apiVersion: apps/v1
kind: Deployment
metadata:
  name: console
spec:
  template:
    spec:
      securityContext:
        runAsUser: 65532
        runAsGroup: 65532
      containers:
        - name: proxy
          image: example.com/oauth2-proxy
          args:
            - --provider=oidc
            - --http-address=:4180
            - --upstream=http://127.0.0.1:8484/
            # This sends the visitor's ID token as "Authorization: Bearer".
            - --pass-authorization-header=true
            # An ID token is short-lived. The proxy renews it if the provider gives a refresh token.
            - --cookie-refresh=2m
            - --cookie-samesite=lax
            # Anyone may sign in. RBAC decides what they see.
            - --email-domain=*
            - --skip-provider-button=true
            # The callback's URL has a one-time code for a token.
            - --request-logging=false
          # The issuer, the client, the redirect URL and the cookie's secret. See docs/guides/console.md.
          envFrom:
            - prefix: OAUTH2_PROXY_
              secretRef:
                name: console-proxy
          ports:
            - name: proxy
              containerPort: 4180
          readinessProbe:
            httpGet:
              path: /ping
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
