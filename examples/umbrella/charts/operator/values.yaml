crd:
  create: true
