package bundle_test

import (
	"strings"
	"testing"

	"lading.dev/lading/pkg/bundle"
	"lading.dev/lading/test/testenv"
)

const (
	secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: db}\nstringData: {password: hunter2}\n"
	pemKey = "-----BEGIN EC PRIVATE KEY-----\nAAAA\n-----END EC PRIVATE KEY-----\n"
)

func newManifestBundle(options string) files {
	return files{"lading.yaml": options, "a.yaml": newConfigMap("a")}
}

func newChartBundle(options string) files {
	return mergeFiles(newChart("chart/", "web", "1.0.0"), files{"lading.yaml": options})
}

func newTemplateBundle(options, template string) files {
	return mergeFiles(newChartBundle(options), files{"chart/templates/a.yaml": template})
}

// lintCase lists the expected prefix of every line that lint prints for a tree.
type lintCase struct {
	tree     files
	expected []string
}

var lintCases = map[string]lintCase{
	"every key at once": {newManifestBundle("---\nnamespce: a\nhelm:\n  atomic: maybe\nvalues: {}\nimageScans: []\n"), []string{
		`lading.yaml:2: namespce: unknown key; did you mean "namespace"?`, "lading.yaml:4: helm.atomic: must be true or false",
		`lading.yaml:5: values: unknown key; move it under "helm"`, "lading.yaml:6: imageScans: not supported: Lading does not scan",
	}},
	"a key and a file at once": {mergeFiles(newManifestBundle("kustomise: {dir: x}"), files{"b.yaml": "a: [", "c.yaml": newConfigMap("a")}), []string{"b.yaml:1: invalid YAML", "lading.yaml:1: kustomise"}},
	"selector key":             {newManifestBundle("targets:\n  - clusterSelector:\n      env: prod\n"), []string{"lading.yaml:3: targets[0].clusterSelector.env: unknown key"}},
	"selector operator": {newManifestBundle("targetCustomizations:\n  - clusterSelector: {matchExpressions: [{key: a, operator: Is}]}\n"), []string{
		`lading.yaml:2: targetCustomizations[0]: clusterSelector: "Is" is not a valid`,
	}},
	"values of options": {newManifestBundle("name: Shop\nnamespace: a_b\nrolloutStrategy: {soak: soon}\ndependsOn: [{acceptedStates: [Fine]}]\n"), []string{
		"lading.yaml:1: name:", "lading.yaml:2: namespace:", "lading.yaml:3: rolloutStrategy:", "lading.yaml:4: dependsOn[0].acceptedStates[0]", "lading.yaml:4: dependsOn[0]: needs a name",
	}},
	"health checks": {newManifestBundle("healthChecks:\n- apiVersion: example.com\n  kind: A\n  failed: stauts.failed\n"), []string{
		"lading.yaml:2: healthChecks[0]: needs a kind, and an apiVersion", "lading.yaml:2: healthChecks[0]: needs current",
		"lading.yaml:4: healthChecks[0].failed: invalid CEL expression: column 1: undeclared reference",
	}},
	"what Fleet accepts": {newManifestBundle("common: &c {env: prod}\nlabels: {<<: *c, version: 1.10}\nDefaultNamespace: a\noverrideTargets: [{name: all, clusterSelector: {}}]\nrolloutStrategy: {maxNew: 5}\n"), []string{
		"lading.yaml:3: warning: DefaultNamespace: read as", "lading.yaml:5: warning: rolloutStrategy.maxNew: has no effect",
	}},
	"invalid YAML in options": {newManifestBundle("a: b\n\tc: d\n"), []string{"lading.yaml:2: invalid YAML: the line is indented with a tab"}},
	"chart path":              {newChartBundle("helm:\n  chart: chrat\n"), []string{`lading.yaml:2: helm.chart: chrat/Chart.yaml not found; did you mean "chart"?`}},
	"values file":             {newChartBundle("helm:\n  chart: chart\n  valuesFiles: [no.yaml]\n"), []string{"lading.yaml:3: helm.valuesFiles[0]: no.yaml: no such file"}},
	"kustomize dir":           {mergeFiles(newManifestBundle("kustomize: {dir: bsae}"), files{"base/kustomization.yaml": ""}), []string{`lading.yaml:1: kustomize.dir: bsae/kustomization.yaml not found; did you mean "base"?`}},
	"overlay":                 {mergeFiles(newManifestBundle("yaml: {overlays: [prd]}"), files{"overlays/prod/a.yaml": ""}), []string{`lading.yaml:1: yaml.overlays[0]: directory overlays/prd is missing or empty; did you mean "prod"?`}},
	"patch's base":            {mergeFiles(newManifestBundle("yaml: {overlays: [x]}"), files{"overlays/x/b_patch.yaml": "a: b"}), []string{"overlays/x/b_patch.yaml: base file b.yaml not found"}},
	"each manifest":           {files{"a.yaml": newConfigMap("a") + "---\nb: [\n", "b.yaml": "a: b\n c: d\n"}, []string{"a.yaml:5: invalid YAML", "b.yaml:2: invalid YAML"}},
	"duplicate object":        {mergeFiles(newManifestBundle(""), files{"b.yaml": newConfigMap("a")}), []string{"b.yaml:1: ConfigMap default/a is also defined in a.yaml"}},
	"label's type":            {files{"a.yaml": newConfigMap("a, labels: {v: 1}")}, []string{"a.yaml:1: ConfigMap a: metadata.labels.v must be a string"}},
	"forced namespace":        {mergeFiles(newManifestBundle("namespace: a"), files{"n.yaml": "{apiVersion: v1, kind: Namespace, metadata: {name: b}}"}), []string{"n.yaml:1: Namespace b is cluster-scoped"}},
	"misspelled kustomization": {mergeFiles(newManifestBundle(""), files{"kustomization.yml": "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\n"}), []string{
		"kustomization.yml:1: this Kustomization would be applied to the cluster",
	}},
	"empty render": {files{"lading.yaml": "namespace: a", "README.md": ""}, []string{"lading.yaml:1: the bundle renders no objects"}},
	"empty for a customization": {newTemplateBundle("helm: {chart: chart}\ntargetCustomizations:\n  - {name: x, clusterName: a, helm: {values: {hide: true}}}", "{{ if not .Values.hide }}"+newConfigMap("a")+"{{ end }}"), []string{
		"lading.yaml:3: targetCustomizations[0]: the bundle renders no objects",
	}},
	"value that only customizations set": {newTemplateBundle("helm: {chart: chart}\ntargetCustomizations: [{clusterName: a, helm: {values: {name: a}}}]", newConfigMap(`{{ required "name it" .Values.name }}`)), []string{
		"lading.yaml:1: warning: execution error",
	}},
	"chart syntax":    {newTemplateBundle("helm: {chart: chart, values: {a: '${ .ClusterName }'}}", "a\n{{ if }}"), []string{"chart/templates/a.yaml:2: invalid chart: missing value for if"}},
	"values template": {newChartBundle("helm:\n  chart: chart\n  values:\n    a: ${DS_PROMETHEUS}\n"), []string{`lading.yaml:4: invalid template: function "DS_PROMETHEUS" not defined`}},
	"random value":    {newChartBundle("helm: {chart: chart, values: {a: '${ uuidv4 }'}}"), []string{"lading.yaml:1: helm.values: invalid template: uuidv4 is nondeterministic"}},
	"unknown facts":   {newChartBundle("helm: {chart: chart, values: {a: '${ .ClusterLabels.x }${ range .ClusterValues.y.z }${ . }${ end }'}}"), nil},
	"remote chart":    {files{"lading.yaml": "helm: {repo: 'https://u:hunter2@127.0.0.1:1', chart: a}"}, []string{"lading.yaml:1: warning: helm.repo: https://127.0.0.1:1 a: remote source not fetched"}},
	"duplicate names": {files{"a/b-c/fleet.yaml": "", "a/b-c/a.yaml": newConfigMap("a"), "a-b/c/fleet.yaml": "", "a-b/c/a.yaml": newConfigMap("a")}, []string{
		`a/b-c/fleet.yaml: name: bundle name "test-a-b-c" is also used by a-b/c/fleet.yaml`,
	}},
	"cycle": {files{
		"a/fleet.yaml": "name: a\nlabels: {tier: base}\ndependsOn: [{name: b}, {name: elsewhere}]", "a/a.yaml": newConfigMap("a"),
		"b/fleet.yaml": "name: b\ndependsOn:\n  - selector: {matchLabels: {tier: base}}", "b/a.yaml": newConfigMap("b"),
	}, []string{"b/fleet.yaml:3: dependsOn[0]: dependency cycle: a -> b -> a"}},
	"plain Secret":     {mergeFiles(newManifestBundle(""), files{"overlays/x/s.yaml": "# db\n---\n" + secret}), []string{"overlays/x/s.yaml:3: Secret db is not encrypted"}},
	"allowed Secret":   {mergeFiles(newManifestBundle("allowPlainSecrets: true"), files{"s.yaml": secret}), nil},
	"templated Secret": {newTemplateBundle("helm: {chart: chart}", strings.Replace(secret, "hunter2", `"{{ .Values.password }}"`, 1)), nil},
	"patched Secret": {mergeFiles(newManifestBundle(""), files{"s.yaml": strings.Replace(secret, "hunter2", `""`, 1), "overlays/x/s_patch.yaml": "stringData: {password: hunter2}"}), []string{
		"overlays/x/s_patch.yaml:1: this patch adds plaintext to a Secret",
	}},
	"generated Secret": {files{"kustomization.yaml": "secretGenerator: [{name: db, literals: [a=hunter2]}]"}, []string{"kustomization.yaml: secretGenerator db has plaintext input"}},
	"unused key":       {mergeFiles(newManifestBundle(""), files{"id_ecdsa": pemKey}), []string{"id_ecdsa: warning: excluded from the bundle"}},
	"key in use": {mergeFiles(newTemplateBundle("helm: {chart: chart}", newConfigMap("a")+`data: {k: {{ .Files.Get "tls.key" | quote }}}`), files{"chart/tls.key": pemKey}), []string{
		"chart/tls.key: the bundle uses this private key",
	}},
}

func TestRead_ReportsEachProblemWithFileAndLine(t *testing.T) { checkLintCases(t, lintCases) }

func checkLintCases(t *testing.T, cases map[string]lintCase) {
	t.Helper()
	for name, test := range cases {
		t.Run(name, func(t *testing.T) {
			actual := lintDir(t, testenv.WriteTree(t, test.tree), bundle.Options{})
			lines := strings.Split(actual, "\n")
			matches := len(lines) == len(test.expected)+1 && !strings.Contains(actual, "hunter2")
			for i, expected := range test.expected {
				matches = matches && strings.HasPrefix(lines[i], expected)
			}
			if !matches {
				t.Errorf("actual\n%sexpected\n%s", actual, strings.Join(test.expected, "\n"))
			}
		})
	}
}

func TestRead_ExcludesSigningAndAgeKeys(t *testing.T) {
	b := readBundle(t, mergeFiles(newManifestBundle("allowPlainSecrets: true"), files{
		"cosign.key": "-----BEGIN ENCRYPTED SIGSTORE PRIVATE KEY-----\nAAAA\n", "keys.txt": "# created\nAGE-SECRET-KEY-1AAAA\n", ".git/config": "token",
	}))
	if len(b.Files) != 1 || b.Files["a.yaml"] == nil {
		t.Errorf("bundle files = %q, expected only a.yaml", b.Files)
	}
}
