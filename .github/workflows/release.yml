name: Release

on:
  push:
    tags: ["v[0-9]*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  binary:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v6
        with: {persist-credentials: false}
      - name: Verify that the tag matches the version in Cargo.toml
        run: grep -xF "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - name: Install Rust
        run: |
          version=$(sed -n 's/^rust-version = "\(.*\)"$/\1/p' Cargo.toml)
          rustup toolchain install --profile minimal --no-self-update "$version"
          rustup override set "$version"
      - run: scripts/release binary
      - name: Smoke-test the binary
        run: target/shipped/clustergate check examples/manifests
      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.runner }}
          path: target/dist/*.tar.gz
          if-no-files-found: error

  publish:
    needs: binary
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    steps:
      - uses: actions/checkout@v6
        with: {persist-credentials: false}
      - uses: actions/download-artifact@v7
        with: {path: target/dist, merge-multiple: true}
      - name: Set the image name (registries require lowercase)
        run: echo "IMAGE=ghcr.io/${GITHUB_REPOSITORY,,}" >> "$GITHUB_ENV"
      - run: scripts/release chart
      - name: Build and push the image from the release binaries
        env:
          TOKEN: ${{ github.token }}
        run: |
          mkdir -p binaries/{amd64,arm64}
          tar -xzf target/dist/clustergate-Linux-x86_64.tar.gz -C binaries/amd64 clustergate
          tar -xzf target/dist/clustergate-Linux-aarch64.tar.gz -C binaries/arm64 clustergate
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$TOKEN"
          docker buildx create --use
          docker buildx build --platform linux/amd64,linux/arm64 --build-context binaries=binaries \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" \
            --tag "$IMAGE:${GITHUB_REF_NAME#v}" --push .
      - name: Create the GitHub release
        env:
          GH_TOKEN: ${{ github.token }}
          IS_PRERELEASE: ${{ contains(github.ref_name, '-') }}
        run: |
          gh release create "$GITHUB_REF_NAME" target/dist/* --verify-tag --prerelease="$IS_PRERELEASE" \
            --notes "See the [changelog]($GITHUB_SERVER_URL/$GITHUB_REPOSITORY/blob/$GITHUB_REF_NAME/CHANGELOG.md)."

  test-action:
    needs: publish
    if: ${{ !github.event.repository.private }}
    strategy:
      matrix:
        runner: [ubuntu-24.04, macos-15]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v6
        with: {persist-credentials: false}
      - uses: ./
        with: {paths: examples/manifests, base: HEAD}
