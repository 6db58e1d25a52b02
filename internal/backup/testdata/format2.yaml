apiVersion: v1
data:
  chunk: ZHVubmFnZS1lbmNyeXB0ZWQga3ViZS1zeXN0ZW0Kvi3vdUGLVtLeFSPrWtBBZhOBgmGw79CnylV3w2cz6bMaUl3i1rwoAL/C4YO1vJ+XtvF8gwSCjU8nyC718cuis7wv8NjEOMUPxjIh/UNIY5ycoEh2Okyn/QlQlJ5PF+EfZAopH/8Xmg8A7KrJj+jwXn4mQE7lPrV0q2tf2swIsBE61ifLAeQYZVl/hfnZLZ/CPgu/B6ddHevQyP3BVT4CyhNDlBD9a0I6lod/hqT3jh0fMlOt6ZPqUmDMXO46uuAEW2U9IZthh/vEqj9JxWPdKqkW5RE97HFDgeSFrV1T5AwA7RzDsiT+YvkaIRUiB7Yp69zyD6sFmzXQaMQEm208fHJNl5PyCuGIiuxJr08/hXCJiKExdWA2rVfI3yjJYIdMaJbh2/0IX+jj2qFk5M61KDWvLhfz8pEYX3FqAt8+tW03DvmITbAsWwWGWz4WyijTRY/LKCMqeAsb48a12yo86J+Z5AzdiCCj4FWNxLdMjJ6rl/t28E8yt211ZNv/3EgcdtFV0uFePLIYFY27WtYdvO3wBphkPv8B5ro2X0J0wE4Ihbf7lKJBcpyd4YkveslF68TElLYoyvTv6N7xYiQPyoWrfOK6V5Orijsc7es/7FWApo7qEADArY8m636kD9A8aFnZKuoeYKhwwxz5u3cpao7dWJ5UyWCt
immutable: true
kind: Secret
metadata:
  labels:
    dunnage.dev/store: backup
    dunnage.dev/store-owner: new
    dunnage.dev/store-part: chunk
  name: dunnage.backup-chunk.0b092c0ea98829f24c7bd548a02d6981-1-kube-system.0.new
  namespace: golden2
type: dunnage.dev/chunk
---
apiVersion: v1
data:
  chunk: KLUv/WSSB+UZAHIugiUQrzYBQJNuWWxlW3i1dVLKgAcQh/kcO2FnXWi12BxgRwAAUASDAHPOWXFHcwu0EvZXxXzj7V4aq1FMozFpYzE9qWv3FNY89CoYNVoDvnM3N0UPGsCGS3x9K1n5J74PNpwdQ9pW2fyN5sH2VTEnJl6utP3cZjjpOdksKzjB5lpuhDJ+vdtaXOAhBCwKDgVvI6QW0yRs/tpKNju0Grk88XVom8av+WbHUFn/+r9mxTz7peKvOWdBS8q8lOOnstKs0+Mb9nkKaDHspos2I5yCnWIjRp9iwzLQg03qVEnPMYu+Fprd1ABtx21Nq9beVihGPByZy5qTNRth47lhn1RWU+Sl9LHoa0IptY3Mom/YHYtjOftGjEr0dQmMKcaCR/j15u2zy80EO0PTugRoJX1KfV0iUtq8lKusbF8OU7lvpa9TBB7JxIGeyLNR1CaO1QnF8TRIxPE8lAGHRJVCIBChnB1ylbZC2kt93dEEQPdgSubBDzp+2xfrojqWa3FRv/6ga/dctAfbZAV5HyjYXBlctq9TsD12ipRe7OPB0nOYPjv0XOYbgDkvISCRUAYmDsHziEiYA2ERpyJ5HI/jmDyQx/XXF1IpxarxtLESRns5+4OsK7/m199CE5TOvk0jL+tOK7+uL+MiOiISBxJxHJLncSYP5HFEiOGzL6XvG/ZYZZpevhz2VkrC6Jt2IBAEZRCyOwTfSicWQSfRAEo0JJB3lxv82qgSGKBFrBgisFwEjujDJ5pzGVZk89cyRk6hA8Qo7wKzJBybUXBEOGtxGUrqCRrDRbZgweUjjEDCGeDIDEVbRDABehycs6HcW9YYlShgAA/4Mg7EDmsuZEguSQkcusUaE1bXCsOFHQ+PBSs5zGNnv02Q2RckfQw71z1mKMOcCQRqATj0L45zmDPRKPOAGgSv34y1ed61wUMCQwH47iBtsRQNYAOOT4BaS7UEeBFBCQL6sAPX2sjFWjrwp++qQzYjTH9a+dPlpmG8hSesXTAx+6KXdls9wvcDLIP4tDv6kfaCCz0G79La2uEDYfGh/PWM5VAPdGZ1y8UQNkSgKNoiAgrhqAVVHrvxXXkGwi0qm/EijuBAkMSMAvuxVLo=
immutable: true
kind: Secret
metadata:
  labels:
    dunnage.dev/store: backup
    dunnage.dev/store-owner: shop-20261225-140154-pxzna
    dunnage.dev/store-part: chunk
  name: dunnage.backup-chunk.2f1bfaeee39e1b146701c11d9c4ac108-1.0.shop-20261225-140154-pxzna
  namespace: golden2
type: dunnage.dev/chunk
---
apiVersion: v1
data:
  chunk: KLUv/WR7B20ZAEKtfiYQjzgAAHTYcnZKuLgE4Ve6f74m9gghD4sTTAEzACCZgYMAABAAKgC11krxJ3NKxDPSM4r6BjJbGs7spWmobfhCqX30QQVWH0ErSo1rInxT9ygJRoPY8MrZ2ZqTX+IMY8PbMSamO2n/ysDozihqvchPnpjCxxlvgm/Snlakont0soxTnp06rrDEQzgoCg4FkGWs+OJmpH3G1qTtEWcmt8TZI3Yrz+ppP4YJ+9l/Vinq2y1Wn9VaC+i03Vy9hjsntJdyfrXXT0R86UdZljbCJ9onWGLQT1wNE8Ho5lLWBF836WyB9qMaIqaSnVuLLmW6kYxwGhgLq7UzLKPrerVTOy1KNlcLm3RW45wcy27Sr/aH8lDezhJjIp29gkFJWXAZz06b6dvnJdHeEcUvIeJp4VZnr8hqaXP1Jjzd2dN2MuTp7BIHBIk8EfSAWJJcpMEbkTQgJ/BoQJBkoAHZlRA4HpK3R89autFSrs7+ZALic1qCcRrG15DpBT+5rydTntyzw/jog0/iA3bTis0PVaRtGXy6s1fROUzJai/YcXqC70LfHsGH+QVQ6ysOCEQyEHkIIOcBaY9AezwTCNSAnkYEEoAePTtHOydpNXAbnlFiy9th7OV5Vi/jpdkhR1Sc3s5uZXMvUzzPbsHw7Vwt/NUuLYxby9nTTreaUfoVdiAQBGUQsjsE30onFkEn0QBKNCSQd5cb/NqoEhigRawYIrBcBI7owyeacxlWZPPXMkZOoQPEKO8CsyQcm1FwRDhrcRlK6gkaw0W2YMHlI4xAwhngyAxFW0QwAXocnLOh3FvWGJUoYAAP+DIOxA5rLmRILkkJHLrFGhPm1QrDhR0PjwUrOcxjZ79NkNkXJH0MO9c9ZijDnAkEagE49C+Oc5gz0SjzgBoEr9+MtXnetcFDAkMB+O4gbbEUDWADjk+AWku1BHgRQQkC+rAD19rIxVo68KfvqkM2I0x/WvnTLaZhvIUnrF0wMfuil3ZbPcL3AyyDyrQ7+pH2ggs9Bu/S2trhA2Hxofz1jOVQD3RmdcvFEDZEoCjaIgIK4agFVR678V15BsItKufwEpAEbImrB2ZSba4=
immutable: true
kind: Secret
metadata:
  labels:
    dunnage.dev/store: backup
    dunnage.dev/store-owner: new
    dunnage.dev/store-part: chunk
  name: dunnage.backup-chunk.9ed4cb708496bdae74aea8a15fac2d86-1.0.new
  namespace: golden2
type: dunnage.dev/chunk
---
apiVersion: v1
data:
  chunk: ZHVubmFnZS1lbmNyeXB0ZWQga3ViZS1zeXN0ZW0KY2tgkzwVtIwyyLF2YbAy8yMytBa8JWtGJtool5QRGS97rHoSugY9mXhXQMGUIxRKKc19jF7j4iSFyAgj1KIw4o9KkDgbIGDadfKaTQ2uYAJVbDewIISRLzyRVBGJlrAUegV//cKFi0U7YCSFbVcrmjMWmm7V7NvDECiA5yp8sQC9qE8lp/h1lvgUSmqvJeOx45gZ7fnL9CEVrD0+vIhGkYDhqVeVJnmN7KIbep/ySQin0SOvGkLGqceOzeQymRpJ2YvI0LWoSEzk6uYX9zRlID9/MRpibS7RwMz1VqRoRDxV8xn92a8XcmMWmPILJ9gaGbVoUJ2ttZrKAO2lKFNKVgURYVvFaQeB8Fo5myQCh3smq4L5C0HJnWRd7JwDB/bZ4hGWRL1QmQ6HupFtXZd8yY+Svy77MTdtFDNyNkgX70urDsivrZ2c0+YzGyDf3uGZ+48XsG0Ea5k28iVFgV6kj4Qel95jaOaAnGDltTmAfwLn6or59L1+g9vWsZcOZbbK1Ti4tIn10qMzwFTuArXUirReEE5IlIittYT90qEi0ToMwtD3AzxllATp4IjM/7fJKmPYwz+1Ru35B8j2KRJ2p2Lr6sj+bjjZh1qrPDVUFfIpHHfIsSdN/diDAGL4N4nY2nmziBTPwte0WanKalu8XcSq593J+dcd
immutable: true
kind: Secret
metadata:
  labels:
    dunnage.dev/store: backup
    dunnage.dev/store-owner: shop-20261225-140154-pxzna
    dunnage.dev/store-part: chunk
  name: dunnage.backup-chunk.c00fee5ad7d1c8146a5600632a0e488e-1-kube-system.0.shop-20261225-140154-pxzna
  namespace: golden2
type: dunnage.dev/chunk
---
apiVersion: v1
data:
  chunk: KLUv/QQAsQAAeyJlbmQiOnsib2JqZWN0cyI6Mn19CrVi1aQ=
immutable: true
kind: Secret
metadata:
  labels:
    dunnage.dev/store: backup
    dunnage.dev/store-owner: new
    dunnage.dev/store-part: chunk
  name: dunnage.backup-chunk.ed519a7b0c9a09aa093ee3fd21e5f193-1.0.new
  namespace: golden2
type: dunnage.dev/chunk
---
apiVersion: v1
data:
  chunk: KLUv/QQAsQAAeyJlbmQiOnsib2JqZWN0cyI6Mn19CrVi1aQ=
immutable: true
kind: Secret
metadata:
  labels:
    dunnage.dev/store: backup
    dunnage.dev/store-owner: shop-20261225-140154-pxzna
    dunnage.dev/store-part: chunk
  name: dunnage.backup-chunk.ed519a7b0c9a09aa093ee3fd21e5f193-1.0.shop-20261225-140154-pxzna
  namespace: golden2
type: dunnage.dev/chunk
---
apiVersion: v1
data:
  format: Mg==
  info: eyJuYW1lIjoibmV3IiwicmVsZWFzZSI6eyJuYW1lc3BhY2UiOiJnb2xkZW4iLCJuYW1lIjoic2hvcCJ9LCJyZWFzb24iOiJiZWZvcmUgYW4gdXBncmFkZSIsInRpbWUiOiIyMDI2LTEyLTI1VDE0OjAxOjU0LjI5MTY3ODU1M1oiLCJuYW1lc3BhY2UiOiJnb2xkZW4yIiwia2luZHMiOlt7Im5hbWUiOiJ0aGluZ3MuZ29sZGVuLmV4YW1wbGUuY29tIiwib2JqZWN0cyI6Mn1dLCJvYmplY3RzIjoyfQ==
  parts: OWVkNGNiNzA4NDk2YmRhZTc0YWVhOGExNWZhYzJkODYtMQowYjA5MmMwZWE5ODgyOWYyNGM3YmQ1NDhhMDJkNjk4MS0xLWt1YmUtc3lzdGVtIDIKZWQ1MTlhN2IwYzlhMDlhYTA5M2VlM2ZkMjFlNWYxOTMtMQo=
immutable: true
kind: Secret
metadata:
  annotations:
    dunnage.dev/protected: "true"
  labels:
    dunnage.dev/store: backup
    dunnage.dev/store-owner: new
    dunnage.dev/store-part: head
  name: dunnage.backup.new
  namespace: golden2
type: dunnage.dev/backup
---
apiVersion: v1
data:
  format: MQ==
  info: eyJuYW1lIjoic2hvcC0yMDI2MTIyNS0xNDAxNTQtcHh6bmEiLCJyZWxlYXNlIjp7Im5hbWVzcGFjZSI6ImdvbGRlbiIsIm5hbWUiOiJzaG9wIn0sInJlYXNvbiI6ImJlZm9yZSBhbiB1cGdyYWRlIiwidGltZSI6IjIwMjYtMTItMjVUMTQ6MDE6NTQuMjkxNjc4NTUzWiIsIm5hbWVzcGFjZSI6ImdvbGRlbiIsImtpbmRzIjpbeyJuYW1lIjoidGhpbmdzLmdvbGRlbi5leGFtcGxlLmNvbSIsIm9iamVjdHMiOjJ9XSwib2JqZWN0cyI6Mn0=
  parts: MWNlMzAxM2RkNmU5NWY2YTliYTllZDE1NTE0MjRjYjMtMQo=
immutable: true
kind: Secret
metadata:
  annotations:
    dunnage.dev/parts: |
      2f1bfaeee39e1b146701c11d9c4ac108-1
      c00fee5ad7d1c8146a5600632a0e488e-1-kube-system 2
      ed519a7b0c9a09aa093ee3fd21e5f193-1
    dunnage.dev/protected: "true"
    dunnage.dev/run: shop-20261225-140154-pxzna
    dunnage.dev/series: run/golden/shop
    dunnage.dev/time: "2026-12-25T14:01:54.295420420Z"
  labels:
    dunnage.dev/store: backup
    dunnage.dev/store-owner: shop-20261225-140154-pxzna
    dunnage.dev/store-part: head
  name: dunnage.backup.shop-20261225-140154-pxzna
  namespace: golden2
type: dunnage.dev/backup
---
apiVersion: v1
data:
  key: KFT07PxBh/bpdr35n/Q4CIf2eXn31qs7vhMLzXVoSac=
immutable: true
kind: Secret
metadata:
  labels:
    dunnage.dev/store: backup
    dunnage.dev/store-namespace: golden2
    dunnage.dev/store-owner: new
    dunnage.dev/store-part: key
  name: dunnage.backup-key.kube-system.golden2.new
  namespace: kube-system
type: dunnage.dev/key
---
apiVersion: v1
data:
  key: gcizvB149zVz6xk3d3CKqPMs/4h6dHuOMM834IS56xE=
immutable: true
kind: Secret
metadata:
  labels:
    dunnage.dev/store: backup
    dunnage.dev/store-namespace: golden2
    dunnage.dev/store-owner: shop-20261225-140154-pxzna
    dunnage.dev/store-part: key
  name: dunnage.backup-key.kube-system.golden2.shop-20261225-140154-pxzna
  namespace: kube-system
type: dunnage.dev/key
