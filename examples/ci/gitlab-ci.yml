# Save as .gitlab-ci.yml. docs/ci.md describes the variables.
variables:
  # This directory has a subdirectory for each bundle. Together they are the application NAME.
  BUNDLES: deploy
  NAME: shop
  REPOSITORY: registry.example.com/shop

default:
  image: alpine:3.22
  before_script:
    - tools=$(mktemp -d)
    - wget -qO "$tools/lading.tar.gz" "$LADING_URL"
    - echo "$LADING_SHA256  $tools/lading.tar.gz" | sha256sum -c
    - tar -xzf "$tools/lading.tar.gz" -C "$tools" lading
    - export PATH="$tools:$PATH" DOCKER_CONFIG="$tools"

review:
  stage: test
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  script:
    - export KUBECONFIG="$REVIEW_KUBECONFIG"
    - cp "$PULL_DOCKER_CONFIG" "$DOCKER_CONFIG/config.json"
    - lading lint "$BUNDLES" --name "$NAME" --fetch
    # diff exits with 1 for a difference, and with 2 for an error.
    - lading diff "$BUNDLES" --name "$NAME" --application "$NAME" --prune -n dev || test $? = 1

deliver:
  stage: deploy
  rules:
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  # One job at a time. Enable "Prevent outdated deployment jobs", so that an older commit is never deployed after a newer one.
  environment: dev
  resource_group: dev
  script:
    - export KUBECONFIG="$DEPLOY_KUBECONFIG"
    - cp "$PUSH_DOCKER_CONFIG" "$DOCKER_CONFIG/config.json"
    # For GitLab's own registry, add --as-image.
    - ref=$(lading push "$BUNDLES" "$REPOSITORY" --name "$NAME" --application "$NAME" --prune --key "$COSIGN_KEY")
    - lading deploy "$ref" -n dev --all-clusters --key "$COSIGN_KEY" --wait --timeout 20m
    - echo "DIGEST=${ref##*@}" > deliver.env
  artifacts:
    reports: {dotenv: deliver.env}

promote:
  stage: deploy
  needs: [deliver]
  rules:
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
      when: manual
  # Scope production's variables to this environment.
  environment: production
  resource_group: production
  script:
    - export KUBECONFIG="$DEPLOY_KUBECONFIG"
    - cp "$PUSH_DOCKER_CONFIG" "$DOCKER_CONFIG/config.json"
    - lading promote "$NAME" --from dev --digest "$DIGEST" -n production --all-clusters --key "$COSIGN_KEY" --wait --timeout 20m
