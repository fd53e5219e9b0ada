package testbed

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
)

// TranslateWithEnvoyGateway has Envoy Gateway's translator read manifests. It returns, as JSON, the objects with the
// status that it would give them, and all that it would give Envoy.
func TranslateWithEnvoyGateway(ctx context.Context, manifests []byte) ([]byte, error) {
	found, err := fetch(ctx, NeedEnvoyGateway)
	if err != nil {
		return nil, err
	}
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, found["egctl"], "x", "translate", "--from", "gateway-api", "--to", "gateway-api,xds", "--type", "all", "-o", "json", "-f", "-")
	cmd.Stdin, cmd.Stderr, cmd.Env = bytes.NewReader(manifests), &stderr, []string{} // No kubeconfig of the user's can reach it.
	translated, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("egctl: %w\n%s", err, &stderr)
	}
	return translated, nil
}
