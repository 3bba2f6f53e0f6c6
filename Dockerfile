# The manager with the first-party providers. For another, add `RUN npm install PACKAGE` in an image built on this one.

FROM node:22-slim AS build
WORKDIR /source
COPY . .
RUN npm ci && npm run build && mkdir /packages && npm pack --workspace packages --pack-destination /packages

FROM node:22-slim
# For the bare-metal provider's IPMI hosts.
RUN apt-get update && apt-get install --yes --no-install-recommends ipmitool && rm -rf /var/lib/apt/lists/*
WORKDIR /opt/ironherd
COPY --from=build /packages /packages
RUN npm install /packages/*.tgz && npm cache clean --force
USER 1000:1000
ENTRYPOINT ["/opt/ironherd/node_modules/.bin/ironherd"]
