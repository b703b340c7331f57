# A tag such as v0.2.0 makes a draft release, with the archives, the images and the chart.
name: Release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        include:
          - {runner: ubuntu-24.04, arch: amd64}
          - {runner: ubuntu-24.04-arm, arch: arm64}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
      - name: Check that the tag is the version
        run: test "v$(cargo metadata --no-deps --format-version=1 | jq -r '.packages[] | select(.name == "tenon").version')" = "$GITHUB_REF_NAME"
      - run: make dist image
      - run: mv target/dist/tenon-image.tar "target/dist/tenon-${GITHUB_REF_NAME#v}-image-${{ matrix.arch }}.tar"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.arch }}
          path: target/dist

  release:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - run: helm package deploy/chart --destination dist
      - run: sha256sum -- *.tar *.tar.gz *.tgz > SHA256SUMS
        working-directory: dist
      - run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes dist/*
        env:
          GH_TOKEN: ${{ github.token }}
