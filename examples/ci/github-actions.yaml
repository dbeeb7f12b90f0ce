# Save as .github/workflows/deliver.yaml. docs/ci.md describes the variables and secrets.
name: deliver

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

env:
  # This directory has a subdirectory for each bundle. Together they are the application NAME.
  BUNDLES: deploy
  NAME: shop
  REPOSITORY: registry.example.com/shop
  LADING_URL: ${{ vars.LADING_URL }}
  LADING_SHA256: ${{ vars.LADING_SHA256 }}

jobs:
  review:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - name: Install Lading and its credentials
        env:
          HUB: ${{ secrets.REVIEW_KUBECONFIG }}
          LOGIN: ${{ secrets.PULL_DOCKER_CONFIG }}
        run: &install |
          cd "$RUNNER_TEMP"
          curl -fsSL -o lading.tar.gz "$LADING_URL"
          echo "$LADING_SHA256  lading.tar.gz" | sha256sum -c
          tar -xzf lading.tar.gz lading
          printenv HUB > kubeconfig
          printenv LOGIN > config.json
          echo "$PWD" >> "$GITHUB_PATH"
          printf 'KUBECONFIG=%s/kubeconfig\nDOCKER_CONFIG=%s\n' "$PWD" "$PWD" >> "$GITHUB_ENV"
      - name: Lint, and show what each cluster of dev would get
        # diff exits with 1 for a difference, and with 2 for an error.
        run: |
          lading lint "$BUNDLES" --name "$NAME" --fetch
          lading diff "$BUNDLES" --name "$NAME" --application "$NAME" --prune -n dev || test $? = 1

  deliver:
    if: github.event_name == 'push'
    runs-on: ubuntu-latest
    # Only main may use this environment's secrets.
    environment: dev
    # An older commit must never be deployed after a newer one.
    concurrency: {group: dev, cancel-in-progress: true}
    outputs:
      digest: ${{ steps.deploy.outputs.digest }}
    steps:
      - uses: actions/checkout@v5
      - name: Install Lading and its credentials
        env: &deployer
          HUB: ${{ secrets.DEPLOY_KUBECONFIG }}
          LOGIN: ${{ secrets.PUSH_DOCKER_CONFIG }}
        run: *install
      - name: Push, deploy to dev and wait
        id: deploy
        env: &signer
          COSIGN_KEY: ${{ secrets.COSIGN_KEY }}
          COSIGN_PASSWORD: ${{ secrets.COSIGN_PASSWORD }}
        run: |
          ref=$(lading push "$BUNDLES" "$REPOSITORY" --name "$NAME" --application "$NAME" --prune --key env://COSIGN_KEY)
          lading deploy "$ref" -n dev --all-clusters --key env://COSIGN_KEY --wait --timeout 20m
          echo "digest=${ref##*@}" >> "$GITHUB_OUTPUT"

  promote:
    needs: deliver
    runs-on: ubuntu-latest
    # Give this environment required reviewers, and its own secrets.
    environment: production
    concurrency: {group: production}
    env:
      DIGEST: ${{ needs.deliver.outputs.digest }}
    steps:
      - name: Install Lading and its credentials
        env: *deployer
        run: *install
      - name: Promote that digest to production and wait
        env: *signer
        run: lading promote "$NAME" --from dev --digest "$DIGEST" -n production --all-clusters --key env://COSIGN_KEY --wait --timeout 20m
