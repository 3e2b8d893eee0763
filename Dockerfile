# Multi-architecture build: docker buildx build --platform linux/amd64,linux/arm64 .
FROM rust:1.100-bookworm AS build
WORKDIR /src
COPY . .
# Profile-guided optimization compiles twice. For a faster build of a slower binary: --build-arg PGO=off
ARG PGO=on
RUN scripts/build-binary

# The release workflow overrides this stage with prebuilt binaries: --build-context binaries=DIRECTORY.
FROM scratch AS binaries
ARG TARGETARCH
COPY --from=build /src/target/shipped/clustergate /$TARGETARCH/clustergate

FROM scratch
ARG TARGETARCH
COPY --from=binaries /$TARGETARCH/clustergate /clustergate
COPY LICENSE /LICENSE
USER 65532:65532
EXPOSE 9443 9440
ENTRYPOINT ["/clustergate"]
CMD ["--help"]
