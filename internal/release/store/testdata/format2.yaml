apiVersion: v1
data:
  chunk: ZHVubmFnZS1lbmNyeXB0ZWQgc2hvcArACn2pfM1UdYh9ytAd0hOibir91e2WuE2MvVDMyLJztB9NCoEZFEHIgK+baO2zbMFF7ZMEXFga7yLn190Frxp3ue2d22Ixpzzlu0lW7YhXv+P3LMCJmANzs11ccVO8xflnRsrtCjnDPF9gEROZgHYVOo6NdgzeorhjMbkdmg4ZdxcaSvtxh+v+jk10OH7/wK2yeTJwSClY1Bc81/HtBCfWsq5wIoQzPnC+Ref9jsA5mjP2
immutable: true
kind: Secret
metadata:
  labels:
    dunnage.dev/store: record
    dunnage.dev/store-owner: shop
    dunnage.dev/store-part: chunk
  name: dunnage.record-chunk.aa0cfbd9532c7735d54d561476330630-1-shop.0.shop
  namespace: golden2
type: dunnage.dev/chunk
---
apiVersion: v1
data:
  chunk: ZHVubmFnZS1lbmNyeXB0ZWQgc2hvcAraY3PYs/JgYhCFGheJ16uUmURN5wGrEBLakueIGFry48glWsnpl2fvnZBp3K1HhGkRT4fQHZ6iNdwZwbZ1uzi6ahgpNLtIerCeCHvKsICmQf6uHA4gP6Nk8gc/ipvP7iPvfj0NvDC7jqCs3CRV2YOmpL/7lQUnFWoFQ1biX0RFmcebSwB20x1we0rKERRB83UPc1WT8unqg1OGoarJVmGWpVNqG0qpmKwl2XHW1Vm+l4msUcQAVVSMRcFSBsRBRzFXifZ26rZAbTzjTyVTpnuFtjPh+24gIt2hyAYb+Jwo21y199ZZrcIkdpqWMA2sJxta1VF7oB/HZIjRI9Cx9gQLWVkAXx97DuY6QjD+bMF8A1tWboqSS9fhFGE=
immutable: true
kind: Secret
metadata:
  labels:
    dunnage.dev/store: record
    dunnage.dev/store-owner: shop
    dunnage.dev/store-part: chunk
  name: dunnage.record-chunk.b182466636f5dbd900312e314629dece-1-shop.0.shop
  namespace: golden2
type: dunnage.dev/chunk
---
apiVersion: v1
data:
  format: Mg==
  record: KLUv/WSwBKUWAGLxlSbgzmi8Tm2SmULSFu3cT1WN7DxAP6CdIyDWAmZFpwthnzHGGGN8JqGQR5tj+ynwV7xXmxaaxUYECHr+WnHWYJtBEdz5/mtGhHkpw1u6r5bdaUIcjLF5NVyfisAUOpRMVW1ZdB0FFQOLGQumMplcDRAWq3iYKLCdx/YkHI+oIwkWBl8Tu0QENksQPMYSUHFQHkVleA9+sD6eXOOlF8345aU6SlozTEfMoetZn27chaD7gKQiEgavYiil0hcOk+tgMyAMMxLdrWGbFOiJsjO06pGxQCIvZWoFU2GxsIZcGihKxATjSaZ0HR4SCg462IcSFwIWpg4I+r6/L5buoE+quXM9HfrLrG06/+Yu5HHftx9cszdw6PNSjjvXWRYdeqbhfDkI+ubzJ+N9f7vUnSakeVP1pqmCPKKKmg9qUhMEIqWJkkxrI1+MbgFdc2TM3EXQ8YR7LW/oNdKdY9aIGi9/SqTqEU0vRdN7kmlNalNNVVU9pEhkbeiN1p1D4kZDFt5joiJvHg/mcnVsRF0qERWDhuyx+VAXCKsgqQgyZXmg4GQEcsMkeUFUZN7k8p+KtWokkbkH1tIsCRk4f2efLO879K3/otOdRwAAeANwZLQc+l9R67fuJOh6y7+wsDtNyCcperCipDh/q1h/ducRzDCmHRZLga+ZjZ4X+OSt6fXZ4YBUYonry6xh7c4z78H3oORNRK8xvUYlPcmhv6Xbnc+f/1JqO27tzjkyWrXi7NAvpjvmz7C7CXp+y2rXQRbQ9cVU0+2zu5DzDGPaob+MmX4br4Ogv45fPzsoKQBIRaGIMi4JOwyKAdVFBiwFg6hyvi8FOV1iuDcPTkbmAqloValgSXhdKohoToIKp5HbTnRd4tER8ziSC5ha2KaqHeKAK1KqnSQ0Wy5htWuQE0KtU5Akm7cpgOJBPhNqjJufPWMYZo00Z3b1FcR9jNE3hLsxaW3XzAOnTDbO
  summary: eyJyZWxlYXNlIjp7Im5hbWVzcGFjZSI6ImdvbGRlbjIiLCJuYW1lIjoic2hvcCJ9LCJyZXZpc2lvbiI6eyJudW1iZXIiOjMsIm9wZXJhdGlvbiI6InJvbGxiYWNrIiwic3RhdGUiOiJzdWNjZWVkZWQiLCJ0aW1lIjoiMjAyNi0wMy0wMVQwOTowMDowMFoiLCJzb3VyY2VzIjpbeyJsb2NhdGlvbiI6Im9jaTovL3JlZ2lzdHJ5LmV4YW1wbGUuY29tL3Nob3A6MSIsInJlc29sdmVkIjoic2hhMjU2OjAxMjMifV0sIm9iamVjdHMiOjIsIm1lc3NhZ2UiOiJiYWNrIHRvIHJldmlzaW9uIDEifX0=
kind: Secret
metadata:
  annotations:
    dunnage.dev/outline: '{"release":{"namespace":"shop","name":"shop"},"revisions":[{"number":3,"operation":"rollback","state":"succeeded","time":"2026-03-01T09:00:00Z","objects":2,"digest":"encrypted:ZHVubmFnZS1lbmNyeXB0ZWQgc2hvcApkUPV5rA69ImQX5yf4pLDNRNX51mqgXYxxvrWT40J7sfa7","manifest":"b182466636f5dbd900312e314629dece-1-shop","partial":true,"backTo":1}],"controller":{"kind":"Release","namespace":"shop","name":"shop","uid":"controller-uid","apiVersion":"dunnage.dev/v1"}}'
    dunnage.dev/protected: "true"
    dunnage.dev/writer: WXC6LHVLLV34IDCQQZGGIEC5JM
  labels:
    dunnage.dev/store: record
    dunnage.dev/store-owner: shop
    dunnage.dev/store-part: head
  name: dunnage.record.shop
  namespace: golden2
type: dunnage.dev/record
---
apiVersion: v1
data:
  key: /mfL665fxfw3odo2FHfaD5YHp7T1X/ddZMe1MIE5EGM=
immutable: true
kind: Secret
metadata:
  labels:
    dunnage.dev/store: record
    dunnage.dev/store-namespace: golden2
    dunnage.dev/store-owner: shop
    dunnage.dev/store-part: key
  name: dunnage.record-key.shop.golden2.shop
  namespace: kube-system
type: dunnage.dev/key
