# yaml-language-server: $schema=../../docs/stack.schema.json
name: example
releases:
# The shop comes first in the file, and is installed second: its Widget needs the CRD and the webhook of widgets.
- name: shop
  namespace: shop
  labels: {tier: apps}
  sources:
  - location: shop
    values: {size: 1}
- name: widgets
  namespace: widgets
  labels: {tier: base}
  sources: [../widgets]
- name: trial-shop
  namespace: trials
  labels: {tier: apps}
  sources: [shop]
environments:
  prod:
    releases:
      shop: {valueFiles: [prod/shop.yaml]}
      trial-shop: {enabled: false}
