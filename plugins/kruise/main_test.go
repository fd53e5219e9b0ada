package kruise_test

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// kubeconfigVariable is set for the tests proper.
const kubeconfigVariable = "KRUISE_TEST_KUBECONFIG"

func TestMain(m *testing.M) {
	if os.Getenv(kubeconfigVariable) != "" {
		os.Exit(m.Run())
	}
	if err := runBesideAControlPlane(); err != nil {
		log.Fatal(err)
	}
}

// runBesideAControlPlane starts the test module's control plane as a program, since that module needs newer libraries than Kruise. It
// then runs this binary again in Kruise's directory, where Kruise's own manager looks for its scripts as it is loaded.
func runBesideAControlPlane() (err error) {
	listed, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/openkruise/rollouts").Output()
	self, selfErr := os.Executable()
	scratch, scratchErr := os.MkdirTemp("", "kruise")
	if err := cmp.Or(err, selfErr, scratchErr); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(scratch)) }()
	kruise, program := strings.TrimSpace(string(listed)), filepath.Join(scratch, "cluster")
	if output, err := exec.Command("go", "build", "-C", "../../test", "-o", program, "./cmd/cluster").CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, output)
	}
	cluster := exec.Command(program, filepath.Join(kruise, "config/crd/bases/rollouts.kruise.io_rollouts.yaml"))
	cluster.Dir, cluster.Stderr = "../../test", os.Stderr
	output, err := cluster.StdoutPipe()
	if err := cmp.Or(err, cluster.Start()); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cluster.Process.Signal(os.Interrupt), cluster.Wait()) }()
	kubeconfig, err := bufio.NewReader(output).ReadString('\n')
	if err != nil {
		return err
	}
	// The tests mostly wait, so many can run at once.
	tests := exec.Command(self, append(os.Args[1:], "-test.parallel=12")...)
	tests.Dir, tests.Env, tests.Stdout, tests.Stderr = kruise, append(os.Environ(), kubeconfigVariable+"="+strings.TrimSpace(kubeconfig)), os.Stdout, os.Stderr
	return tests.Run()
}
