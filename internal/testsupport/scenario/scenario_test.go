package scenario

import "testing"

func TestInMemory(t *testing.T) { Run(t, InMemory) }
