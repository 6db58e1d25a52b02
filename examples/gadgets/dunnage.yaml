sources: [deploy]
runtimeKinds:
- {group: example.com, kind: Gadget}
- {group: example.com, kind: Gizmo, optional: true}
