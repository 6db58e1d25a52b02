---
apiVersion: v1
kind: Namespace
metadata:
  creationTimestamp: "2026-12-31T12:41:28Z"
  labels:
    dunnage.dev/release: kiosk
    dunnage.dev/release-namespace: kiosk
    kubernetes.io/metadata.name: kiosk
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:labels:
          f:dunnage.dev/release: {}
          f:dunnage.dev/release-namespace: {}
    manager: dunnage
    operation: Apply
    time: "2026-12-31T12:41:28Z"
  name: kiosk
  resourceVersion: "1921"
  uid: 88d9f2cc-37d7-4860-9480-691ec7b91724
spec:
  finalizers:
  - kubernetes
status:
  phase: Active
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    claims.dunnage.dev/732d8bb486759dad: kiosk/kiosk
  creationTimestamp: "2026-12-31T12:41:28Z"
  generation: 1
  labels:
    dunnage.dev/managed: "true"
  managedFields:
  - apiVersion: apiextensions.k8s.io/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:labels:
          f:dunnage.dev/managed: {}
      f:spec:
        f:group: {}
        f:names:
          f:kind: {}
          f:plural: {}
        f:scope: {}
        f:versions: {}
    manager: dunnage
    operation: Apply
    time: "2026-12-31T12:41:28Z"
  - apiVersion: apiextensions.k8s.io/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:annotations:
          .: {}
          f:claims.dunnage.dev/732d8bb486759dad: {}
    manager: dunnage-claim
    operation: Update
    time: "2026-12-31T12:41:28Z"
  - apiVersion: apiextensions.k8s.io/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:status:
        f:acceptedNames:
          f:kind: {}
          f:listKind: {}
          f:plural: {}
          f:singular: {}
        f:conditions:
          k:{"type":"Established"}:
            .: {}
            f:lastTransitionTime: {}
            f:message: {}
            f:reason: {}
            f:status: {}
            f:type: {}
          k:{"type":"NamesAccepted"}:
            .: {}
            f:lastTransitionTime: {}
            f:message: {}
            f:reason: {}
            f:status: {}
            f:type: {}
    manager: kube-apiserver
    operation: Update
    subresource: status
    time: "2026-12-31T12:41:28Z"
  name: signs.kiosk.example.com
  resourceVersion: "1934"
  uid: 3d7e833c-fd5b-4195-8a6a-1349abbde5d3
spec:
  conversion:
    strategy: None
  group: kiosk.example.com
  names:
    kind: Sign
    listKind: SignList
    plural: signs
    singular: sign
  scope: Namespaced
  versions:
  - name: v1
    schema:
      openAPIV3Schema:
        properties:
          spec:
            properties:
              colour:
                type: string
            type: object
        type: object
    served: true
    storage: true
status:
  acceptedNames:
    kind: Sign
    listKind: SignList
    plural: signs
    singular: sign
  conditions:
  - lastTransitionTime: "2026-12-31T12:41:28Z"
    message: no conflicts found
    reason: NoConflicts
    status: "True"
    type: NamesAccepted
  - lastTransitionTime: "2026-12-31T12:41:28Z"
    message: the initial names have been accepted
    reason: InitialNamesAccepted
    status: "True"
    type: Established
  storedVersions:
  - v1
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  creationTimestamp: "2026-12-31T12:41:28Z"
  labels:
    dunnage.dev/release: kiosk
    dunnage.dev/release-namespace: kiosk
  managedFields:
  - apiVersion: rbac.authorization.k8s.io/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:labels:
          f:dunnage.dev/release: {}
          f:dunnage.dev/release-namespace: {}
      f:rules: {}
    manager: dunnage
    operation: Apply
    time: "2026-12-31T12:41:29Z"
  name: kiosk
  resourceVersion: "1960"
  uid: a0023f19-adb8-4c78-bfac-cec4047f5452
rules:
- apiGroups:
  - kiosk.example.com
  resourceNames:
  - blue
  resources:
  - signs
  verbs:
  - get
---
apiVersion: apps/v1
kind: Deployment
metadata:
  annotations:
    deployment.kubernetes.io/revision: "2"
  creationTimestamp: "2026-12-31T12:41:29Z"
  generation: 2
  labels:
    dunnage.dev/release: kiosk
    dunnage.dev/release-namespace: kiosk
  managedFields:
  - apiVersion: apps/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:labels:
          f:dunnage.dev/release: {}
          f:dunnage.dev/release-namespace: {}
      f:spec:
        f:selector: {}
        f:template:
          f:metadata:
            f:labels:
              f:app: {}
          f:spec:
            f:containers:
              k:{"name":"kiosk"}:
                .: {}
                f:envFrom: {}
                f:image: {}
                f:name: {}
    manager: dunnage
    operation: Apply
    time: "2026-12-31T12:41:29Z"
  - apiVersion: apps/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:annotations:
          .: {}
          f:deployment.kubernetes.io/revision: {}
      f:status:
        f:availableReplicas: {}
        f:conditions:
          .: {}
          k:{"type":"Available"}:
            .: {}
            f:lastTransitionTime: {}
            f:lastUpdateTime: {}
            f:message: {}
            f:reason: {}
            f:status: {}
            f:type: {}
          k:{"type":"Progressing"}:
            .: {}
            f:lastTransitionTime: {}
            f:lastUpdateTime: {}
            f:message: {}
            f:reason: {}
            f:status: {}
            f:type: {}
        f:observedGeneration: {}
        f:readyReplicas: {}
        f:replicas: {}
        f:terminatingReplicas: {}
        f:updatedReplicas: {}
    manager: kube-controller-manager
    operation: Update
    subresource: status
    time: "2026-12-31T12:41:29Z"
  name: kiosk
  namespace: kiosk
  resourceVersion: "1988"
  uid: 1358f049-59b7-419d-8cfe-b30d04c070ae
spec:
  progressDeadlineSeconds: 600
  replicas: 1
  revisionHistoryLimit: 10
  selector:
    matchLabels:
      app: kiosk
  strategy:
    rollingUpdate:
      maxSurge: 25%
      maxUnavailable: 25%
    type: RollingUpdate
  template:
    metadata:
      labels:
        app: kiosk
    spec:
      containers:
      - envFrom:
        - secretRef:
            name: login
        image: example.com/kiosk:2
        imagePullPolicy: IfNotPresent
        name: kiosk
        resources: {}
        terminationMessagePath: /dev/termination-log
        terminationMessagePolicy: File
      dnsPolicy: ClusterFirst
      restartPolicy: Always
      schedulerName: default-scheduler
      securityContext: {}
      terminationGracePeriodSeconds: 30
status:
  availableReplicas: 1
  conditions:
  - lastTransitionTime: "2026-12-31T12:41:29Z"
    lastUpdateTime: "2026-12-31T12:41:29Z"
    message: Deployment has minimum availability.
    reason: MinimumReplicasAvailable
    status: "True"
    type: Available
  - lastTransitionTime: "2026-12-31T12:41:29Z"
    lastUpdateTime: "2026-12-31T12:41:29Z"
    message: ReplicaSet "kiosk-f768b88bc" has successfully progressed.
    reason: NewReplicaSetAvailable
    status: "True"
    type: Progressing
  observedGeneration: 2
  readyReplicas: 1
  replicas: 1
  terminatingReplicas: 0
  updatedReplicas: 1
---
apiVersion: kiosk.example.com/v1
kind: Sign
metadata:
  creationTimestamp: "2026-12-31T12:41:29Z"
  generation: 2
  labels:
    dunnage.dev/release: kiosk
    dunnage.dev/release-namespace: kiosk
  managedFields:
  - apiVersion: kiosk.example.com/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:labels:
          f:dunnage.dev/release: {}
          f:dunnage.dev/release-namespace: {}
      f:spec:
        f:colour: {}
    manager: dunnage
    operation: Apply
    time: "2026-12-31T12:41:29Z"
  name: front
  namespace: kiosk
  resourceVersion: "1959"
  uid: 50a7f01d-4950-4dda-adfe-0ab55968a078
spec:
  colour: blue
---
apiVersion: v1
data:
  chunk: KLUv/WREC80hADJ2mCYQjVgAIBC4MpuY8Q3Cl6RGvATwcCG7F4gCVUCNREED5iAAAASACwD3Ou39C+BK3PuKptPPYDx2GI/H8TAYTRR1pJEckkYDcRxGE0Ech3NRBNKUZ32QNOySeyXuXE55TaU9k7hnYnfE9IUrDEMx0xVLMbQwHrD7Fy0pMY6R8dU6SElRDkiFt0UnP8Svxu59R6nw9oqpLVNbf12idGcS91OE1FZqSUo6aGlPSefZGyDKwYJA7CmrrjgqbT1ri9r2B3H2147n2b2tMKGB/ew/uxL37ZFVBezEtXYFa2Q6sZWp+4jXlQqpiG0teER7RM8K+4irWeCL0lGmrClCBFshpfDaznaOLcu20r7QrnBy05FlWbTlNx0adm+99JTuaqeYWtRsUlccJZ1cz9qks3vv1aQmNelXu0NxKG/vWTGRKqg5BT7l2dvpBdFeH9XQ4Ow+4PGTOCCPSCOKIu+BIItaQaaclTHy2X1b1L799cSRq4BLv0VPHKP1frVXqiOmzv4QmRXb2hWcNHVnTmPasaezNyCJAz1HvyhiSQNyGn5wpHFInEYTOZ7UOAiKNORBb3/QYsuPbVdndy4BEi5qxLKoUcIa21I0nAwrbQqcfPYooYURSk3QjlqyNkMlbbUGTt3ZK+kWTc2KKXqxqHGC9e0vQssvgHv/AIEYEBR5PM9C8jSn0R5n4kDN4zSPh/FAe/bajqnZlKGSqW2b6sf0YzpNi+mKZSxXLFOt64lIvj3Kyk3P7tkdz9qVm2p69kla3KWRPE7jcRoHepzHw3gaS5XQ8vauOP5qn5bFcXTmtFuuqJR+BYCvIAACIDDGlJ0dxiMB1ODVZQSUL5unk4pzkU4wVQLoFgTAlqx7kKFMW1yGligPFSAnAZtTAATmQQ8NXMoA4AvI9YFCr0igQT7AUQ6q5F5oRhto4H09dABHh1aAy+EAczfQQ2q4dYGwJ/ANBwUnARVg4BIzrEIHWfcCUzJAHl1TqFsZpRF0YBrAiYYg8m9y4wFrVAEM0ECsGEBg8RE4Qh+GaC5m8JmWk/rgsQrQOglAqgMnu+kMZglwzGLBIs1dupKrYyQbH3y5UakC/D2ghdgbRo5BGcAoRKFdkicgaHtUkMivFzqm3NDdrOAImSG53uLVIAT4vmeE9hvi3GOfBoCdgFsUoFz0vsaFsH8alRvl+E3SEWD9TVg/z6tt8JPAWKBi7iBosUQNwAPmggAsLXUnAfJBILo8LiyKLnAZPS9Q76fLq470Mg0gF6VxSYArABh9UJ24E+lChllaLzYIsr0plhO6ZwYG+yMZ4Hz6AcY8mIaO9A3sHDGIjSRxAeBxLMINBxvni4IRMbbvzn0bIbKAfYPFqaIDSkZBRtmS7mxXAHjXdTZYDQg2AdrYH0AzVBGfyI5MA4TGqwjgT8jTS7PGXr2FTDuQ5BV/hLCPOQ17yWES5QxClXe4
immutable: true
kind: Secret
metadata:
  creationTimestamp: "2026-12-31T12:41:29Z"
  labels:
    dunnage.dev/store: backup
    dunnage.dev/store-owner: kiosk-20261231-124129-vckog
    dunnage.dev/store-part: chunk
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:data:
        .: {}
        f:chunk: {}
      f:immutable: {}
      f:metadata:
        f:labels:
          .: {}
          f:dunnage.dev/store: {}
          f:dunnage.dev/store-owner: {}
          f:dunnage.dev/store-part: {}
      f:type: {}
    manager: dunnage
    operation: Update
    time: "2026-12-31T12:41:29Z"
  name: dunnage.backup-chunk.b9c90016f6c6e0e0bfe338d24982b239-1.0.kiosk-20261231-124129-vckog
  namespace: kiosk
  resourceVersion: "1957"
  uid: 8b8ad46c-bd90-4cea-9c09-3e8b2828a531
type: dunnage.dev/chunk
---
apiVersion: v1
data:
  format: MQ==
  info: eyJuYW1lIjoia2lvc2stMjAyNjEyMzEtMTI0MTI5LXZja29nIiwicmVsZWFzZSI6eyJuYW1lc3BhY2UiOiJraW9zayIsIm5hbWUiOiJraW9zayJ9LCJyZWFzb24iOiJvYmplY3RzIHRoYXQgdGhlIHVwZ3JhZGUgZGVsZXRlcyBvciByZXBsYWNlcyIsInRpbWUiOiIyMDI2LTEyLTMxVDEyOjQxOjI5LjIyNjgzMzAzN1oiLCJuYW1lc3BhY2UiOiJraW9zayIsImtpbmRzIjpbeyJuYW1lIjoic2lnbnMua2lvc2suZXhhbXBsZS5jb20iLCJvYmplY3RzIjoxfV0sIm9iamVjdHMiOjF9
  parts: YjljOTAwMTZmNmM2ZTBlMGJmZTMzOGQyNDk4MmIyMzktMQo=
immutable: true
kind: Secret
metadata:
  annotations:
    dunnage.dev/aim: c672e94e2090fc9fb6a0a1f83762f77a/975dab8466a05a013564747c06066afb
    dunnage.dev/run: vm:31141:UJVNPX33VQ
    dunnage.dev/series: run/kiosk/kiosk
    dunnage.dev/time: "2026-12-31T12:41:29.230567531Z"
  creationTimestamp: "2026-12-31T12:41:29Z"
  labels:
    dunnage.dev/store: backup
    dunnage.dev/store-owner: kiosk-20261231-124129-vckog
    dunnage.dev/store-part: head
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:data:
        .: {}
        f:format: {}
        f:info: {}
        f:parts: {}
      f:immutable: {}
      f:metadata:
        f:annotations:
          .: {}
          f:dunnage.dev/aim: {}
          f:dunnage.dev/run: {}
          f:dunnage.dev/series: {}
          f:dunnage.dev/time: {}
        f:labels:
          .: {}
          f:dunnage.dev/store: {}
          f:dunnage.dev/store-owner: {}
          f:dunnage.dev/store-part: {}
      f:type: {}
    manager: dunnage
    operation: Update
    time: "2026-12-31T12:41:29Z"
  name: dunnage.backup.kiosk-20261231-124129-vckog
  namespace: kiosk
  resourceVersion: "1958"
  uid: 1bc0c765-3f32-4b85-bedf-9400da1d2569
type: dunnage.dev/backup
---
apiVersion: v1
data:
  chunk: KLUv/WQ9Bd0YAFK8uiXwyu7YvgVboxs0NLszD5ZPzw7lp3gL7THoECMZYnrZYBPZRFZeD9M6HOcl4KYUPFsDVXy53xItBc9YcIM2ojUXdPyGxh4Zjf6jyOvwV4nfeCvzK9Y0VEfmwWHybljTYAZ7wwAdNNrw+B8tFnB4cSkcnlb9RREsFnCaQuFwJoOFOvx1kztjt1xGG6YUDl8KuC4DVX2BcDnzQfwhEvxdHNdcDkecqunleKWhtpzBDDJM5LXmNzjlwmXSNjKdcF0G2zp/hY7fUHXk4jC9HBdvxdKXz/qQrRsvhcNeEU1xGWwEBp0cQLbJeGuEYqHmLZ8VLar7b5VVAg17RpU17OqSki0Df5WRWIlBWIWdruygx2dNl88qOdeRENASF1/moaovl8t1Am6/8Ra0qB1kaZ2flPeb1O5ZbNk3qW59fNhnlFiDBOzAC95/tw6yQEz5H44eFSa3lnlGvdCiyjaSsqNcGt4sNszpPoxaPvMPjm8gHNdcCofHtKyUfNhzDXsqJeYstqxi4K1AtOs8tIw+wPsQaJiCN6xWKvxgVfYxtO7DFVaZNO6H1AsyPvzhEiu76j6LBvZgnyVZCu4UhPpyKRxerFvza/aWz/qX637DhsmL7JJF5tJuGWMVnGQ08neRfSamBezgRMxQQYB3DIDoASqixVcAOkWbiSn20RJOxEK2HcoT3RbSPDuS42SPRtEj7UyliNJ7e5vuKdJa82fviNKSzTrzbj1qsp2aLIecCareUyWJiqRuNd+W0/1wC0VU8hxpU7x60SM91LMTRCEqU1tp1J/Hduj/PCD2Mf8L2MfNtcQlO9Gsoeh5HKr3Yz3P6dRzdo8o4uHBScwe+j8R84OZFBBDBi8OiByzB0ZMpuyZmP17bzokZugZPMYyEQ/TCfC6NHGvUxH1JgrViMp1OxOfKJurpZ40E7Oy82UipoUeanOku+aaWik7W1ftUJbvLGVHmmZijmJn8Hw6JOYY9jG07OmQkJjiuPunLdMhDgAZGPDYIc5lf2NZXhdnCbgT7614rmBygCB9gCB9gJC+xRbwseGDOIa+EkcxUnD21Iw=
immutable: true
kind: Secret
metadata:
  creationTimestamp: "2026-12-31T12:41:28Z"
  labels:
    dunnage.dev/store: record
    dunnage.dev/store-owner: kiosk
    dunnage.dev/store-part: chunk
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:data:
        .: {}
        f:chunk: {}
      f:immutable: {}
      f:metadata:
        f:labels:
          .: {}
          f:dunnage.dev/store: {}
          f:dunnage.dev/store-owner: {}
          f:dunnage.dev/store-part: {}
      f:type: {}
    manager: dunnage
    operation: Update
    time: "2026-12-31T12:41:28Z"
  name: dunnage.record-chunk.0279ef7fbe11c3bc0fec66cd97454f1b-1.0.kiosk
  namespace: kiosk
  resourceVersion: "1925"
  uid: 9933b28a-2177-4179-9a48-ead53832d2f0
type: dunnage.dev/chunk
---
apiVersion: v1
data:
  chunk: KLUv/UQAxgHdCgDC1T8iIBGrAHSonkTehts/1SK2XZtysNiPxfe5ncyt60JgAOAKTABzfiVbnt6SGavouDNcsybmVObRCVLA07fRto6UjJWAjbsh4rbXLY2OFduo7LWNR/M9/ZMO2S764Kio7U96c1TLFv5JV/ug28bB7C0DfE+VqTxus/RGjpRD1yy4ki1vCrGqJcPtI+WNVbLsNd3YBCMdPsn9wEiHy2QfzUMgL8gyluiNULKFAF4JPIAkjlfUjtXsRKmJ0qUB5rxbDbOnb1OncdvR47baiaczbkGO5hMSFCgKEB4RHQYCFxyOQAW/B+M4UFw8nWnWgFDfn3SNyhx9IPJ0xwv2WqynfwIhAMBpllVIZg9Q3BnEL1eaFtrp0fHFXVrD925O8d692WZWFh8aCKi6bm5ZcOp6V92fswJgbH10dpCnmUZNea+uwJP1V7UxFGU1WiCGmi5yybAWk6ODyyBCFJbehKg=
immutable: true
kind: Secret
metadata:
  creationTimestamp: "2026-12-31T12:41:29Z"
  labels:
    dunnage.dev/store: record
    dunnage.dev/store-owner: kiosk
    dunnage.dev/store-part: chunk
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:data:
        .: {}
        f:chunk: {}
      f:immutable: {}
      f:metadata:
        f:labels:
          .: {}
          f:dunnage.dev/store: {}
          f:dunnage.dev/store-owner: {}
          f:dunnage.dev/store-part: {}
      f:type: {}
    manager: dunnage
    operation: Update
    time: "2026-12-31T12:41:29Z"
  name: dunnage.record-chunk.4ad0329aaf17541eb707abfad4a383c9-1.0.kiosk
  namespace: kiosk
  resourceVersion: "1954"
  uid: 40b32c12-b9e6-41e4-992b-a6c9940a6750
type: dunnage.dev/chunk
---
apiVersion: v1
data:
  chunk: KLUv/WTCA/UPAGLdUyUQkZsA8KjW9jSSy8U2GiblDbVLDljtZ2HAp+RnFAIoAACogAIBADH+ogwp52volicxOgMq4BE740zU0dHygsUpq2MJ3a6mMNuL9GVTSUZQFszokzovXNq0nUaXbU8V+r10onOokMT5o/yIOp9xIur9pGUG9lKbxGfita2DFbbU3DKYG4yXAqVsVkr4jkHboPLSR/zBQYVFwkPDolgQgEA4LiBwguAhIOEsrv7wZnTnA4jRiQolL+wzKjFUf9TC2nAphmSZGA85xrAv8JM6S9t2Mcj6lt+jAOJAgeD0baSU1RH1tpz5oytfa5QTV9e3qyVL7Z25g9hjUm/m6k9ahj6pL319Jj7a1Wh7UWpoU+lllaYdxPrqGqX7pJ4wn4QanblbBpljE1XQxdK2OqKFLSVc/XGscuYDloBlTRtUmnbL2inUUPby6m5Zs0LYy08BQyAAgkQUYw//9FZQ1CLgogRYLqfdl4KuDGQ6IPEM4OPHxAZDl3ikMbCLogehvJGQdRvi7+6qGRXhQwMBtXUPkwX3Wn8D7FphmNzmLwHcBbiwPsJwEKenlXLLPcyCFncCWGzMNMBFl9BPCbHh/F1BVEEY9AsyD4KqYGUp1CUZjitgrutyB/a1FB7aI2RaQsoP8MHcXEjlqbMtUKjJ7IchXUAU+QATJeG6CeQVKVcCGMA=
immutable: true
kind: Secret
metadata:
  creationTimestamp: "2026-12-31T12:41:28Z"
  labels:
    dunnage.dev/store: record
    dunnage.dev/store-owner: kiosk
    dunnage.dev/store-part: chunk
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:data:
        .: {}
        f:chunk: {}
      f:immutable: {}
      f:metadata:
        f:labels:
          .: {}
          f:dunnage.dev/store: {}
          f:dunnage.dev/store-owner: {}
          f:dunnage.dev/store-part: {}
      f:type: {}
    manager: dunnage
    operation: Update
    time: "2026-12-31T12:41:28Z"
  name: dunnage.record-chunk.6f092a987d71c2a852407f058efd76ef-1.0.kiosk
  namespace: kiosk
  resourceVersion: "1926"
  uid: 03047237-f1cd-43ef-9be6-1cae5f4542a6
type: dunnage.dev/chunk
---
apiVersion: v1
data:
  chunk: KLUv/WTLBO0ZAGL/wiXgzOwol3wBhYTJ2hK1RSO/PqNwkxujk10JGiCIAgPOIMMMM8y8E7AgZhu/FvxCuc3RBY2xHONrqm1JqLQ/Z9fdl5Ge6dblS4zRSMbFkeHPYhhSFXYmgWPEiWHLf7R3kGGEa8HoUWo/F7B3kGmJJMOXS+109+X+9oVieTMxHCUZrhxk9wJJXXlk+fI5/B8R7K+MY2yGFxypo804hZmwfKkKjYjZNeZXXFLJ8kerHBmye6nY7VfH+BqpF64MR5txz04sXfHWf2DXci0Y9FpAHlo1NjPeTxIjlErFJRfkdoq3JgJlv6Ua0gCCewLV0GzKfhGswX2q8dVNhSqFnbu5kMNbUsVbG57d78FZnuUbHZK6YrMsGbjdM916Kma/y9XHgdlNrbCs2J0WpGYqxEaDTZW1wpMLa/iHrxOCqtOC3G9TeFbsTh4QDE28hRCkhRAwq7m+Po6qSq7e6I6MZx6ZRdnP4C33ITZGOOwTqBorhbnL1+nY2BmhsMeUdRAo7B8Q7O3mQpGqMS92+1VV6eBu3P72B+ROB2YnDBsreXgrshbcOeh05Vow6NVrp3irS6h4zyzgjQa7XMVb/8puxnaWZy1gR8PdTvHWx/Boj8rbva7Ra4Ynn9sfA8cx14LRPbkxX+ZO8da32f0aDH/Xp0XWlzcUyxF0wb+EKvvr06ACUjiNgwGwcxjQLl8DeB1g4lH6BECTQKACepqF0sGAh8n3RukG7TgfHUGbBHE+9aRBjuTIJ9pZolvK7DhU4o+MeOSTTpPGNSlrlEPblFLv6HGoNp398Djn3uaMNChm+mjn/0zgaZb8K5xmofuZngzxvOksRUlrDjQlZ8uZyifyDE1cxi11pnRmSOs4yZghSUoqp5ymDJiYcBRQ6/qHAfBz+RvwOojuEXg8YhNYIrJkQwXUft+ghAJ2HaJHUGDABHQENi2S+KZNM25ShOScstyOxKWJZknjFkEFnOxcgQGQQk+keWpNcx1plJ2tpXYmyneOshNJUAEtngbROZRQQEunWTrKhhINCuhZtuY1BUoEDgAMksxhYHiZIDnOEns/GF4zAbzMMJFgeoAgfUdI3WIL+NjwwbH75ljsShzFSAEOXepI
immutable: true
kind: Secret
metadata:
  creationTimestamp: "2026-12-31T12:41:29Z"
  labels:
    dunnage.dev/store: record
    dunnage.dev/store-owner: kiosk
    dunnage.dev/store-part: chunk
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:data:
        .: {}
        f:chunk: {}
      f:immutable: {}
      f:metadata:
        f:labels:
          .: {}
          f:dunnage.dev/store: {}
          f:dunnage.dev/store-owner: {}
          f:dunnage.dev/store-part: {}
      f:type: {}
    manager: dunnage
    operation: Update
    time: "2026-12-31T12:41:29Z"
  name: dunnage.record-chunk.9ed67babb13bc3678568c04a32edf9c5-1.0.kiosk
  namespace: kiosk
  resourceVersion: "1955"
  uid: b281f55d-c87b-4aaa-b41e-284d7a0bbd9e
type: dunnage.dev/chunk
---
apiVersion: v1
data:
  format: MQ==
  record: KLUv/WQzCM0cAMpDTAsjMAtbB/jsRhF+oIXU5kqS0nLaf4sfTJfgllvapMglBwUFgRKvAK0AqgCtzt2DmyCKLQ8cyRx6FWmkHta42HLQu7X+iJpVqz5HFx+6hCKSbCKNhPChN/QNWTnD9+6l98rK3C/3XB7ZMG9API12JNP0J2AljYOEbJZF0K0gvpeFwqSRBl46dB1JC6g6SU9LKOWRn0CaNNLf/7sXTB75zTZMGolAbMMkSB6ZKEizyyuUNPTI5TmxSBLhwJFMoiAMouCXNBKMPDAKcsgjv1fBfGKTRDjymX3EL4kQTaJ0GpnYYtEttPr79EY+z/U6j30P1KgSQptHOrJII5lHKEvnkb+kkaqAWV7BI5QByzfMAgEgj/QEOaSRClJg3qHQAFkUBM1iC7285JGKhbIYEuHI+AuDRWmSV5AgaRzAVk/t8o28Djl+Xcxp3IVJId/FGkb/pHahfo0911SzUuZl1/xh6t8V3ep22v/E7r2pG3wXG+vI4PsuBsUiGQkHqSd+cx7/MRQdWom9TQGpOXIG33t/tw99xV/kUC/kSPH52O+4Y8gOXCg+ptSb5BMMFITiAzAK1qrxa+96mWPnpRBcxs/OCLbV5sT6oPe21eaUs3fmhUvp2bbvMKjrMPN4Wqn3zpUvCaULj1AkdsEXCkxiQBgkQeIHGJBQGmaRfLPgEcUaCXrkd4IwaeRLCTmLKf6r92DnkYwjHolpJBx56FWwlLibUvhMWzlirCNj7RdaqFgRjmySDwkH/hp79dWu3ovPzDtCGFcjprit6JY74/dLnSbV+jm0r0HGeNH56HvWfR3E4DquKLpFrEmUJRoQAk6XMmVv+TbYvZ4n1IkXQraLGb2EdrmUYGLpscSoIUNs/Xs7zBg8Tt06Du0eT6riSswkiEFB/NJPwC1kG13VUovVU7mSU8iuX2E76C14UHvrOHfqdKcI/T0Bqs994o8xLYqu62CntKrQuQpOILBCgIHjA3AL/nys/gwopFELEPXeapDBN/2qwQB7gOL6OR2TkPVvDUFBuIq6uDZNlQWr1ZiYb8gNgFbAEgRcQUAXFFDycpnNApVlERHA9l5h7GUAhoN2jMKOm8LAJ4fyBGPxhQN2JGBjR+pzDYG+SdbY2ic79f9WzwVmc0tCs4LRwehbnprnUiiCu/IHQnBvcfbiMEAcCK5Kh4LOQaFNNXkAn9cD8sPyx/cma7SQjII4MI7o+FhEnCrSEfIr4K7/BJ+cxgg=
  summary: eyJyZWxlYXNlIjp7Im5hbWVzcGFjZSI6Imtpb3NrIiwibmFtZSI6Imtpb3NrIn0sInJldmlzaW9uIjp7Im51bWJlciI6Miwib3BlcmF0aW9uIjoidXBncmFkZSIsInN0YXRlIjoic3VjY2VlZGVkIiwidGltZSI6IjIwMjYtMTItMzFUMTI6NDE6MjlaIiwic291cmNlcyI6W3sibG9jYXRpb24iOiJjaGFydCJ9XSwib2JqZWN0cyI6NX19
kind: Secret
metadata:
  annotations:
    dunnage.dev/writer: TCJTDH5VJSTDIAYM4LJ6K63NZA
  creationTimestamp: "2026-12-31T12:41:28Z"
  labels:
    dunnage.dev/store: record
    dunnage.dev/store-owner: kiosk
    dunnage.dev/store-part: head
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:data:
        .: {}
        f:format: {}
        f:record: {}
        f:summary: {}
      f:metadata:
        f:annotations:
          .: {}
          f:dunnage.dev/writer: {}
        f:labels:
          .: {}
          f:dunnage.dev/store: {}
          f:dunnage.dev/store-owner: {}
          f:dunnage.dev/store-part: {}
      f:type: {}
    manager: dunnage
    operation: Update
    time: "2026-12-31T12:41:29Z"
  name: dunnage.record.kiosk
  namespace: kiosk
  resourceVersion: "1989"
  uid: 2dcfb9ef-6b5d-4ca3-90f3-a5b2543b01d4
type: dunnage.dev/record
---
apiVersion: v1
data:
  password: YTJhdGpoU0hyY05zOG93TA==
kind: Secret
metadata:
  creationTimestamp: "2026-12-31T12:41:28Z"
  labels:
    dunnage.dev/release: kiosk
    dunnage.dev/release-namespace: kiosk
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:data:
        f:password: {}
      f:metadata:
        f:labels:
          f:dunnage.dev/release: {}
          f:dunnage.dev/release-namespace: {}
    manager: dunnage
    operation: Apply
    time: "2026-12-31T12:41:29Z"
  name: login
  namespace: kiosk
  resourceVersion: "1961"
  uid: b24f312d-aa07-4717-955b-6dee45059c0b
type: Opaque
