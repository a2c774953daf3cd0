IMAGE ?= jobrunner

.PHONY: image check-image

# BASE_IMAGE replaces the Dockerfile's base.
image:
	docker build $(if $(BASE_IMAGE),--build-arg BASE_IMAGE="$(BASE_IMAGE)") --tag "$(IMAGE)" .

# Builds the Dockerfile with no daemon and no registry, and runs an audit in it. See .ci/check-image.
check-image:
	TORCH="$(TORCH)" .ci/check-image build/check-image
