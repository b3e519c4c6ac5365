package integration

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/batonrelay/baton/e2e/rig"
)

func TestWorkloadsAreConfinedAndReplicated(t *testing.T) {
	t.Parallel()
	m := render(t, "deploy/k8s")
	workloads := m.workloads(t)
	require.ElementsMatch(t, []string{submitterApp, pollerApp, natsApp}, slices.Collect(maps.Keys(workloads)))

	for name, w := range workloads {
		t.Run(name, func(t *testing.T) {
			pod, container := w.Spec.SecurityContext, w.container.SecurityContext
			assert.True(t, *pod.RunAsNonRoot)
			assert.NotZero(t, *pod.RunAsUser)
			assert.NotZero(t, *pod.FSGroup, "volumes belong to root without it")
			assert.Equal(t, corev1.SeccompProfileTypeRuntimeDefault, pod.SeccompProfile.Type)
			assert.Equal(t, &corev1.SecurityContext{
				ReadOnlyRootFilesystem: new(true), AllowPrivilegeEscalation: new(false),
				Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
			}, container)
			assert.False(t, w.Spec.HostNetwork || w.Spec.HostPID || w.Spec.HostIPC)
			assert.False(t, *w.Spec.AutomountServiceAccountToken)
			assert.False(t, *w.Spec.EnableServiceLinks)

			resources := w.container.Resources
			assert.Positive(t, resources.Requests.Cpu().MilliValue())
			assert.Positive(t, resources.Requests.Memory().Value())
			assert.GreaterOrEqual(t, resources.Limits.Memory().Value(), resources.Requests.Memory().Value())

			service, budget := ofKind[*corev1.Service](m)[name], ofKind[*policyv1.PodDisruptionBudget](m)[name]
			require.NotNil(t, service)
			require.NotNil(t, budget)
			assert.GreaterOrEqual(t, w.replicas, 2)
			assert.Equal(t, 1, budget.Spec.MaxUnavailable.IntValue())
			assert.Empty(t, service.Spec.Type, "nothing is exposed beyond the cluster")
			for _, port := range service.Spec.Ports {
				assert.Equal(t, port.Port, w.port(t, port.TargetPort))
			}

			require.NotEmpty(t, w.Spec.TopologySpreadConstraints)
			selectors := []*metav1.LabelSelector{w.selector, budget.Spec.Selector, {MatchLabels: service.Spec.Selector}}
			for _, spread := range w.Spec.TopologySpreadConstraints {
				selectors = append(selectors, spread.LabelSelector)
			}
			for _, selector := range selectors {
				for otherName, other := range workloads {
					assert.Equal(t, otherName == name, selects(t, selector, other.Labels), "%v on %s", selector, otherName)
				}
			}
		})
	}
}

func TestNATSCanFormAQuorum(t *testing.T) {
	t.Parallel()
	m := render(t, "deploy/k8s")
	set := ofKind[*appsv1.StatefulSet](m)[natsApp].Spec
	assert.EqualValues(t, 3, *set.Replicas)
	assert.Equal(t, appsv1.ParallelPodManagement, set.PodManagementPolicy)
	peers := ofKind[*corev1.Service](m)[set.ServiceName].Spec
	assert.Equal(t, corev1.ClusterIPNone, peers.ClusterIP)
	assert.True(t, peers.PublishNotReadyAddresses)

	_, version, _ := strings.Cut(strings.TrimSpace(string(runTool(t, "nats-server", "--version"))), " v")
	assert.Equal(t, "nats:"+version+"-alpine", set.Template.Spec.Containers[0].Image, "the version deployed is the version tested")
}

func TestOnlyTheSubmitterHasKeys(t *testing.T) {
	t.Parallel()
	m, readers := render(t, "deploy/k8s"), make(map[string][]string)
	for name, w := range m.workloads(t) {
		for _, volume := range w.Spec.Volumes {
			require.True(t, volume.Secret != nil || volume.ConfigMap != nil, volume.Name)
			if volume.Secret != nil {
				readers[volume.Secret.SecretName] = append(readers[volume.Secret.SecretName], name)
			}
		}
		require.Empty(t, w.container.EnvFrom)
		for _, variable := range w.container.Env {
			if from := variable.ValueFrom; from != nil && from.SecretKeyRef != nil {
				secret := from.SecretKeyRef.Name + "/" + from.SecretKeyRef.Key
				readers[secret] = append(readers[secret], name)
			}
		}
	}
	for name, secret := range ofKind[*corev1.Secret](m) {
		assert.Equal(t, []string{"baton.yaml"}, slices.Collect(maps.Keys(secret.Data)), "the base holds no credential")
		delete(readers, name)
	}
	for _, names := range readers {
		slices.Sort(names)
	}
	assert.Equal(t, map[string][]string{
		"baton-keys":                  {submitterApp},
		"baton-api-keys/submitter":    {submitterApp},
		"baton-api-keys/poller":       {pollerApp},
		"baton-nats-passwords/client": {natsApp, pollerApp, submitterApp},
		"baton-nats-passwords/route":  {natsApp},
	}, readers)
}

func TestGracePeriodCoversShutdown(t *testing.T) {
	t.Parallel()
	const shutdown = 40 * time.Second
	workloads := render(t, "deploy/k8s").workloads(t)
	for _, name := range []string{submitterApp, pollerApp} {
		var drain time.Duration
		for _, arg := range workloads[name].container.Args {
			if value, ok := strings.CutPrefix(arg, "--drain-delay="); ok {
				drain, _ = time.ParseDuration(value)
			}
		}
		assert.Positive(t, drain, name)
		assert.Greater(t, time.Duration(*workloads[name].Spec.TerminationGracePeriodSeconds)*time.Second, drain+shutdown, name)
	}
}

func TestTheManualsOverlayBuilds(t *testing.T) {
	t.Parallel()
	deploy := t.TempDir()
	require.NoError(t, os.CopyFS(deploy, os.DirFS(filepath.Join(rig.Root(), "deploy"))))
	var kustomization string
	for _, block := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(checkedIn(t, "docs/deployment.md"), -1) {
		kustomization += block[1]
	}
	const own = "networks: []\n"
	overlay := filepath.Join(deploy, "production")
	require.NoError(t, os.CopyFS(overlay, fstest.MapFS{"kustomization.yaml": {Data: []byte(kustomization)}, "baton.yaml": {Data: []byte(own)}}))

	m := render(t, overlay)
	for _, name := range []string{submitterApp, pollerApp} {
		w := m.workloads(t)[name]
		assert.Equal(t, "registry.example.com/"+name+":1", w.container.Image)
		assert.Contains(t, w.container.Args, "--tls-cert=/etc/baton/tls/tls.crt")
		assert.Equal(t, corev1.URISchemeHTTPS, w.container.ReadinessProbe.HTTPGet.Scheme)
		config := ofKind[*corev1.Secret](m)[w.Spec.Volumes[0].Secret.SecretName]
		require.NotNil(t, config)
		assert.Equal(t, own, string(config.Data["baton.yaml"]))
	}
}
