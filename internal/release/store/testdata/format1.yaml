apiVersion: v1
data:
  chunk: KLUv/UQAqQBVBwCC0TUiIIlmAAD1EWlYa9mx5msiBAuwJAYLKs1RSBhAKAIDAAMAAc8PhwOYBwjg3bFte3TkgRk34O5NZ3yPFLIZ6jBo5kiBbQJFHN3iiHRt2IfQSO6FfIgn3Bt5qUBbmq+DOVI8D2NTFZiaafWyWJRzyjVbAhXFYBJhjOh5kntfWo9e7Xsgtb67d6XzjvulC8rgo+cJoC1JQigNSjMoDYrS2nyFqNSMhbVi0ncviK9x9CaVt9SSDPDJJldcWppqLi9JbU7G4N1z0wsq77jn2/nieCfh3uTYDIjvBAQAXjEebg6Ifzz6MA/FSAEt21xH
immutable: true
kind: Secret
metadata:
  labels:
    dunnage.dev/store: record
    dunnage.dev/store-owner: large
    dunnage.dev/store-part: chunk
  name: dunnage.record-chunk.42d04d6ed830ac80a41998b2933906a7-1.0.large
type: dunnage.dev/chunk
---
apiVersion: v1
data:
  chunk: KLUv/UQAqQBVBwCC0TUiIIlmAAD1EWlYa9mx5msiBAuwJAYLKs1RSBhAKAIDAAMAAc8PhwOYBwjg3bFte3TkgRk34O5NZ3yPFLIZ6jBo5kiBbQJFHN3iiHRt2IfQSO6FfIgn3Bt5qUBbmq+DOVI8D2NTFZiaafWyWJRzyjVbAhXFYBJhjOh5kntfWo9e7Xsgtb67d6XzjvulC8rgo+cJoC1JQigNSjMoDYrS2nyFqNSMhbVi0ncviK9x9CaVt9SSDPDJJldcWppqLi9JbU7G4N1z0wsq77jn2/nieCfh3uTYDIjvBAQAXjEebg6Ifzz6MA/FSAEt21xH
immutable: true
kind: Secret
metadata:
  labels:
    dunnage.dev/store: record
    dunnage.dev/store-owner: shop
    dunnage.dev/store-part: chunk
  name: dunnage.record-chunk.42d04d6ed830ac80a41998b2933906a7-1.0.shop
type: dunnage.dev/chunk
---
apiVersion: v1
data:
  chunk: KLUv/WQ7AyURANKmbCMwaywAwIzRnbHEHJWwfEmeYE6GVvo48IwmapZBWoG2BgaGYVX15kA4+gU0xDFS7wBOfCh47GdHkZwLKTXAga/Xhh4PvAgJWoI1UvNrUTWkZLxISeZBFgZ5mtIJhXHveZ7yNMxJEMZhznEu4gghOGW7CCk7GE0Myozv6YsaPl/VvuGal7CCJJrC4dc8xSWa9iBPgllrnodhnO9jX2PXKN3X/kHq6/R9325SDjrb8VWda2yJQUZTC3z/Imx8nU4Tfz9RckJ/7J+eDFPW2I4IvxbV4u3QJNpznKdImnGeIkma5uHFIcjjFkVxrJ+wpw3H01fbS4PV1Kz7iGGdPH29HRheWJMkDeIomqYpzBSOWaJ4vTyFPUR5YGTpa19pQ/B9vQEAyArQcOx83xBT2tIXsqfVtYIjvxbVE6SxXRIIv3ZEkvb8ettJMihCki6go0nihQ5gmJVCqCcCsdBJJ6N2k5L06wiMLWPbMIPGDgk7LAhDvm8J1q+/ft3OUZUr/XrDsRNFcn4fJaw8e5JfyX62I1Hxj4Q9jRJS6Oj5Vb2hydH365Nk0O/b8URb4vjHvil31POPJwAspFD9jlNih/oioF0M8EAw2C7ylSDkOtdwbx68neDChGgVhWDZcUNDGQ4CIXoPO660V+/uaNV7rXQjRBArXseilLonicI8S9jWDuK8an13kwRz2+KkQcCbw2CRz6xRodCuvoK4jzEakMLFrZ1OcXVOMg==
immutable: true
kind: Secret
metadata:
  labels:
    dunnage.dev/store: record
    dunnage.dev/store-owner: large
    dunnage.dev/store-part: chunk
  name: dunnage.record-chunk.8e8ac7b089244c52ae63f77a2a489247-1.0.large
type: dunnage.dev/chunk
---
apiVersion: v1
data:
  chunk: KLUv/UQAFQA9BAAiiBwikLcBM8Um2ROtd4WFpJCe7NZPMtOhBbzwLSS9ZMayzHEXAgbItOPhEqUeBqn1Mibm9+1YznT+vh2GTNt5umQC4h1gHHzfwKd4ql/f97Ng6CmgBEtLFoDSlmKNrcWUPXXc6Ed7ptw8fUHfw/gmowtP8qMGAFCLFQNj1XI1GFmuhtzyBjNr8RDi
immutable: true
kind: Secret
metadata:
  labels:
    dunnage.dev/store: record
    dunnage.dev/store-owner: large
    dunnage.dev/store-part: chunk
  name: dunnage.record-chunk.e0c446cf22c6af99338db7e38dbbd159-1.0.large
type: dunnage.dev/chunk
---
apiVersion: v1
data:
  chunk: KLUv/UQAFQA9BAAiiBwikLcBM8Um2ROtd4WFpJCe7NZPMtOhBbzwLSS9ZMayzHEXAgbItOPhEqUeBqn1Mibm9+1YznT+vh2GTNt5umQC4h1gHHzfwKd4ql/f97Ng6CmgBEtLFoDSlmKNrcWUPXXc6Ed7ptw8fUHfw/gmowtP8qMGAFCLFQNj1XI1GFmuhtzyBjNr8RDi
immutable: true
kind: Secret
metadata:
  labels:
    dunnage.dev/store: record
    dunnage.dev/store-owner: shop
    dunnage.dev/store-part: chunk
  name: dunnage.record-chunk.e0c446cf22c6af99338db7e38dbbd159-1.0.shop
type: dunnage.dev/chunk
---
apiVersion: v1
data:
  format: MQ==
  record-blob: OGU4YWM3YjA4OTI0NGM1MmFlNjNmNzdhMmE0ODkyNDctMQ==
  summary: eyJyZWxlYXNlIjp7Im5hbWVzcGFjZSI6InRlc3QtNWJzdzVscXciLCJuYW1lIjoibGFyZ2UifSwicmV2aXNpb24iOnsibnVtYmVyIjozLCJvcGVyYXRpb24iOiJyb2xsYmFjayIsInN0YXRlIjoic3VjY2VlZGVkIiwidGltZSI6IjIwMjYtMDMtMDFUMDk6MDA6MDBaIiwic291cmNlcyI6W3sibG9jYXRpb24iOiJvY2k6Ly9yZWdpc3RyeS5leGFtcGxlLmNvbS9zaG9wOjEiLCJyZXNvbHZlZCI6InNoYTI1NjowMTIzIn1dLCJvYmplY3RzIjoyLCJtZXNzYWdlIjoiYmFjayB0byByZXZpc2lvbiAxIn19
kind: Secret
metadata:
  annotations:
    dunnage.dev/writer: FDMZW7UMQ5NSAY7IDYOVRGU7DQ
  labels:
    dunnage.dev/store: record
    dunnage.dev/store-owner: large
    dunnage.dev/store-part: head
  name: dunnage.record.large
type: dunnage.dev/record
---
apiVersion: v1
data:
  format: MQ==
  record: KLUv/WQ5Ax0RAELmayQgi1gAwE7R3GPEiG0gviQzMNCFJR3AfgM1SJHgfAULQQDB4gHTdAZBQPoFdINjlN4BjPhQENnPfh45GRJqgANXr914PPAiJGgI1ijNK8b0kNLxoiQXpymW5jClE8rinuM8xWFWk7SlWa5x7uEIG3DKdhFSdvCJHJQd39P3NHSupv3DMS9hpSXYouHHPMUlGOY0J8GLMY6zLM03sq+xa5Tuav+gdHX6vm83JQidDbmazjU2xCCfqAW+fxE+rk6jiL+PJDkbj+ydngxT1tiQCK8YE+PswCTYa5q3SHpp3iJJGMZhhWvNcQpFcaufsKcPx9EV20sD1dKs+4dhnRxdnR0WViwmSZjWLBiGKbwWjleyeK14ynpNcWBk6GpfaTfguzoDAJAV4OG4+b4bTGlDV21Pq2uFRl4xpieNrVUkGr+GPJL2vDrbSDooApIuoJ8I4oUOYJiVwkZPBGKhk04+7aYk6dUR1tq1llkGbB2SdVC01b5vCNarv37dzkmVK736w3HzPHJ+HyWsPDuSV8l+dgNJ8ZGEPY0SUgjpeTWpR9JBv2/HEW2I4yP7ptxPz0cCKAArpBD9jktiR/oacF5k8EAw0C7ylSDkOtdwbx68neDChGgVhWDZcUNDGQ4CIXoPO660V+/uaNV7rXQjRBArXseilLonicI8S9jWDtK8al13kwRz2+KkQcCbw2CRz6xR4cyuvoK4jzH6hnA3Jq3tmnmP6+61
  summary: eyJyZWxlYXNlIjp7Im5hbWVzcGFjZSI6InRlc3QtNWJzdzVscXciLCJuYW1lIjoic2hvcCJ9LCJyZXZpc2lvbiI6eyJudW1iZXIiOjMsIm9wZXJhdGlvbiI6InJvbGxiYWNrIiwic3RhdGUiOiJzdWNjZWVkZWQiLCJ0aW1lIjoiMjAyNi0wMy0wMVQwOTowMDowMFoiLCJzb3VyY2VzIjpbeyJsb2NhdGlvbiI6Im9jaTovL3JlZ2lzdHJ5LmV4YW1wbGUuY29tL3Nob3A6MSIsInJlc29sdmVkIjoic2hhMjU2OjAxMjMifV0sIm9iamVjdHMiOjIsIm1lc3NhZ2UiOiJiYWNrIHRvIHJldmlzaW9uIDEifX0=
kind: Secret
metadata:
  annotations:
    dunnage.dev/writer: VLQJOQ6QLXD236IMYIVFZQDBPP
  labels:
    dunnage.dev/store: record
    dunnage.dev/store-owner: shop
    dunnage.dev/store-part: head
  name: dunnage.record.shop
type: dunnage.dev/record
