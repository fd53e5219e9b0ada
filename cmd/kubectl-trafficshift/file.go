package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/trafficshift/trafficshift/routing"
)

// readRequest returns a request whose routes are valid.
func readRequest(file string, stdin io.Reader) (r request, err error) {
	var data []byte
	if file == "-" {
		file = "standard input"
		data, err = io.ReadAll(stdin)
	} else {
		data, err = os.ReadFile(file)
	}
	if err != nil {
		return r, err
	}
	if r, err = parseRequest(data); err != nil {
		return r, fmt.Errorf("%s: %w", file, err)
	}
	return r, nil
}

func parseRequest(data []byte) (r request, err error) {
	// PowerShell writes UTF-16, and Notepad a byte order mark.
	if data, _, err = transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), data); err != nil {
		return r, err
	}
	document, err := onlyDocument(data)
	if err != nil {
		return r, withPasteHint(err, data)
	}
	var object struct{ APIVersion, Kind string }
	if json.Unmarshal(document, &object) == nil && object.APIVersion != "" && object.Kind != "" {
		return r, fmt.Errorf("it is a manifest of kind %s, which is for kubectl apply; this file needs the fields routes and traffic", object.Kind)
	}
	if r, err = routing.Decode[request](document); err != nil {
		return r, withPasteHint(err, data)
	}
	for i := range r.Routes {
		r.Routes[i].Kind = kindNamed(r.Routes[i].Kind)
	}
	return r, r.Validate()
}

// onlyDocument returns a file's content as JSON. A second document is refused, since it would otherwise be ignored.
func onlyDocument(data []byte) ([]byte, error) {
	var only any
	for documents := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var node yaml.Node
		var document any
		err := documents.Decode(&node)
		if errors.Is(err, io.EOF) && only == nil {
			return nil, errors.New("it is empty")
		} else if errors.Is(err, io.EOF) {
			return json.Marshal(only)
		} else if err == nil {
			err = cmp.Or(readAsMeant(node.Content[0], reflect.TypeFor[request](), ""), node.Decode(&document))
		}
		switch {
		case err != nil:
			return nil, err
		case document == nil: // It has only comments.
		case only != nil:
			return nil, errors.New("it has more than one YAML document; list all the routes in one")
		default:
			only = document
		}
	}
}

// withPasteHint names what comes along when YAML is copied from a page or a chat, and is hard to see.
func withPasteHint(err error, data []byte) error {
	for _, suspect := range []struct{ text, hint string }{
		{"```", "it has a Markdown fence; remove the lines with ```"},
		{"\u00a0", "it has a no-break space; type an ordinary one"},
		{"\x00", "it is not text, or is UTF-16 without a byte order mark; save it as UTF-8"},
		{"\n\t", "it is indented with tabs; YAML takes only spaces"},
	} {
		if bytes.Contains(data, []byte(suspect.text)) && !json.Valid(data) {
			return fmt.Errorf("%w (%s)", err, suspect.hint)
		}
	}
	return err
}
