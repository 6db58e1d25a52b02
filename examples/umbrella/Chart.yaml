apiVersion: v2
name: umbrella
version: 1.0.0
dependencies:
- {name: operator, version: 1.0.0}
- {name: database, version: 1.0.0}
