# The image of cubind's init container. In the repository's root:
#
#     docker build -f deploy/Dockerfile -t cubind .
#
# The programs use the glibc of the image that they are copied into, which must not be older than
# this one's. They carry their other libraries.
ARG BUILD_IMAGE=ubuntu:22.04

FROM ${BUILD_IMAGE} AS build
ENV DEBIAN_FRONTEND=noninteractive
WORKDIR /src
COPY . .
RUN scripts/packages.sh install build remote python
RUN make -j"$(nproc)" dist
RUN mkdir /cubind && tar -xf dist/cubind-*.tar.gz -C /cubind --strip-components=1

FROM busybox:1.37
COPY --from=build /cubind /cubind
USER 65532:65532
CMD ["cp", "-R", "/cubind/bin", "/cubind/lib", "/opt/cubind"]
