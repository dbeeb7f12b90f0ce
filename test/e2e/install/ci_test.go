package install

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"lading.dev/lading/test/testenv"
	"lading.dev/lading/test/testenv/simulator"
)

// pipeline has the scripts of an example's jobs, without the step that downloads Lading.
type pipeline struct{ system, review, deliver, promote string }

func readPipelines(t *testing.T) []pipeline {
	var github struct {
		Jobs map[string]struct{ Steps []struct{ Run string } }
	}
	var gitlab struct{ Review, Deliver, Promote struct{ Script []string } }
	testenv.Must(t, yaml.Unmarshal([]byte(readFile(t, testenv.Path(t, "examples", "ci", "github-actions.yaml"))), &github))
	testenv.Must(t, yaml.Unmarshal([]byte(readFile(t, testenv.Path(t, "examples", "ci", "gitlab-ci.yml"))), &gitlab))
	const githubDeployer = "export KUBECONFIG=$DEPLOY_KUBECONFIG COSIGN_KEY=\"$(cat $COSIGN_KEY)\" GITHUB_OUTPUT=output\n"
	return []pipeline{{
		system:  "github",
		review:  "export KUBECONFIG=$REVIEW_KUBECONFIG\n" + github.Jobs["review"].Steps[2].Run,
		deliver: githubDeployer + github.Jobs["deliver"].Steps[2].Run,
		promote: githubDeployer + ". ./output; DIGEST=$digest\n" + github.Jobs["promote"].Steps[1].Run,
	}, {
		system:  "gitlab",
		review:  strings.Join(gitlab.Review.Script, "\n"),
		deliver: strings.Join(gitlab.Deliver.Script, "\n"),
		promote: ". ./deliver.env\n" + strings.Join(gitlab.Promote.Script, "\n"),
	}}
}

func TestExamplePipelines_WorkWithTheExampleRoles(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	dev, production := s.hub, s.NewNamespace(t, "production")
	s.start(t, "environments: ["+production+"]", "")
	simulator.Enroll(t, s.Cluster, production, "store", 1, nil).Connect(t, s.Cluster)
	for _, namespace := range []string{dev, production} {
		createObjects(t, s.Cluster, namespace, readFile(t, testenv.Path(t, "examples", "ci", "role.yaml")))
	}
	createObjects(t, s.Cluster, dev, `{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: lading-promote},
 roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: lading-viewer},
 subjects: [{kind: ServiceAccount, name: lading-deploy, namespace: `+production+`}]}`)
	reviewer := createAccountKubeconfig(t, s.Cluster, dev, "lading-review")
	deployer, promoter := createAccountKubeconfig(t, s.Cluster, dev, "lading-deploy"), createAccountKubeconfig(t, s.Cluster, production, "lading-deploy")
	checkout, shop := testenv.WriteTree(t, map[string]string{"login": "{}", "deploy/web/lading.yaml": "", "deploy/web/page.yaml": ""}), s.NewNamespace(t, "shop")
	localize := strings.NewReplacer("-n dev", "-n "+dev, "--from dev", "--from "+dev, "-n production", "-n "+production).Replace
	runJob := func(script, kubeconfig string) string {
		t.Helper()
		return testenv.NewShellCommand(t, localize(script), checkout,
			"BUNDLES=deploy", "NAME=shop", "REPOSITORY="+s.registry.Host+"/shop", "COSIGN_KEY="+testenv.SharedKey().Private,
			"REVIEW_KUBECONFIG="+reviewer, "DEPLOY_KUBECONFIG="+kubeconfig,
			"DOCKER_CONFIG="+t.TempDir(), "PULL_DOCKER_CONFIG=login", "PUSH_DOCKER_CONFIG=login").Run(t)
	}
	for _, jobs := range readPipelines(t) {
		manifest := fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: page, namespace: %s}, data: {by: %s}}", shop, jobs.system)
		testenv.Must(t, os.WriteFile(filepath.Join(checkout, "deploy", "web", "page.yaml"), []byte(manifest), 0o600))
		if diff := runJob(jobs.review, ""); !strings.Contains(diff, "+  by: "+jobs.system) {
			t.Errorf("%s: the review does not show the change:\n%s", jobs.system, diff)
		}
		shortDigest := regexp.MustCompile(`[0-9a-f]{12}\n?$`).FindString(runJob(jobs.deliver, deployer))
		var page corev1.ConfigMap
		if err := s.Get(t.Context(), client.ObjectKey{Namespace: shop, Name: "page"}, &page); err != nil || page.Data["by"] != jobs.system {
			t.Errorf("%s: the job ended with the cluster on %v, %v", jobs.system, page.Data, err)
		}
		if promoted := runJob(jobs.promote, promoter); shortDigest == "" || !strings.HasSuffix(promoted, shortDigest) {
			t.Errorf("%s: the promotion printed %q, expected the digest %q", jobs.system, promoted, shortDigest)
		}
	}
	testenv.NewLadingCommand("rollback", "shop", "--kubeconfig", promoter, "--wait").Run(t)
	testenv.NewLadingCommand("pause", "shop", "--kubeconfig", reviewer).RunExpectingFailure(t, "forbidden")
	testenv.NewLadingCommand("pause", "shop", "--kubeconfig", deployer, "-n", production).RunExpectingFailure(t, "forbidden")
	testenv.NewLadingCommand("cluster", "add", "other", "--kubeconfig-out", "other", "--kubeconfig", deployer).RunExpectingFailure(t, "forbidden")
}
