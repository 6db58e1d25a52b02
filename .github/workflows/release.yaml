# A tag such as v0.2.0 builds the archives and the controller's images, and attaches them to a release of this repository.
# If the variable IMAGE_REPOSITORY is set, the images are pushed there too, with the secrets REGISTRY_USER and REGISTRY_PASSWORD.
name: release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+"]

permissions:
  contents: read

jobs:
  notes:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: .ci/notes "$GITHUB_REF_NAME" >notes.md
      - uses: actions/upload-artifact@v4
        with:
          name: notes
          path: notes.md

  archive:
    needs: notes
    runs-on: ubuntu-latest
    strategy:
      matrix:
        platform: [linux/amd64, linux/arm64, darwin/amd64, darwin/arm64, windows/amd64]
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # Go takes the binary's version from the tag.
          persist-credentials: false
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
          cache: false
      - run: make dist PLATFORMS="$PLATFORM"
        env:
          PLATFORM: ${{ matrix.platform }}
      - name: Run the archive's binary outside the checkout
        if: matrix.platform == 'linux/amd64'
        working-directory: ${{ runner.temp }}
        run: |
          tar -xzf "$GITHUB_WORKSPACE/dist/dunnage-$GITHUB_REF_NAME-linux-amd64.tar.gz"
          cd "dunnage-$GITHUB_REF_NAME-linux-amd64"
          ./dunnage rehearse examples/widgets
      - uses: actions/upload-artifact@v4
        with:
          name: file-archive-${{ strategy.job-index }}
          path: dist/*.tar.gz

  image:
    needs: archive # Nothing is pushed for a tag whose binary does not work.
    runs-on: ubuntu-latest
    strategy:
      matrix:
        arch: [amd64, arm64]
    env:
      ARCH: ${{ matrix.arch }}
      REPOSITORY: ${{ vars.IMAGE_REPOSITORY }}
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
          cache: false
      - if: vars.IMAGE_REPOSITORY != ''
        run: docker login "${REPOSITORY%%/*}" --username "$REGISTRY_USER" --password-stdin <<<"$REGISTRY_PASSWORD"
        env:
          REGISTRY_USER: ${{ secrets.REGISTRY_USER }}
          REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
      - run: |
          make image ARCH="$ARCH" IMAGE="${REPOSITORY:+$REPOSITORY:$GITHUB_REF_NAME-$ARCH}"
          mv dist/image.tar "dist/dunnage-$GITHUB_REF_NAME-image-$ARCH.tar"
      - uses: actions/upload-artifact@v4
        with:
          name: file-image-${{ matrix.arch }}
          path: dist/*.tar

  publish:
    needs: [notes, archive, image]
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: notes
      - uses: actions/download-artifact@v4
        with:
          pattern: file-*
          merge-multiple: true
          path: dist
      - working-directory: dist
        run: sha256sum dunnage-* >SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" dist/* --verify-tag --notes-file notes.md
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
