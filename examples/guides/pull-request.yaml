# A GitHub Actions workflow. Its runner has dunnage, and a kubeconfig that may only get and list.
name: CRDs
on:
  pull_request:
    paths: [deploy/**]
permissions:
  contents: read
jobs:
  check:
    runs-on: [self-hosted]
    steps:
    - uses: actions/checkout@v4
    - name: Try the CRDs on the stored objects
      run: dunnage check deploy --live -o markdown >> "$GITHUB_STEP_SUMMARY"
