package main

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
)

// The files beside this one are those of docs/tutorial.md, so the page is compiled and tested.
func TestThePageHasTheseFilesAndWhatTheirTestExpects(t *testing.T) {
	read := func(path string) string {
		data, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		return string(data)
	}
	page := read("../../../docs/tutorial.md")
	files := regexp.MustCompile("(?s)Save this as `([^`]+)`.*?```\\w+\n(.*?)```").FindAllStringSubmatch(page, -1)
	for _, file := range files {
		if read(file[1]) != file[2] {
			t.Errorf("the page has another %s", file[1])
		}
	}

	var shown, expected []string
	for _, block := range regexp.MustCompile("(?s)```yaml\n# TrafficReady: (\\w+)(.*?)```").FindAllStringSubmatch(page, -1) {
		state := block[1]
		for _, backend := range regexp.MustCompile(`name: ([\w-]+), port: 80, weight: (\d+)`).FindAllStringSubmatch(block[2], -1) {
			state += fmt.Sprintf(" %s=%s", backend[1], backend[2])
		}
		shown = append(shown, state)
	}
	for _, call := range regexp.MustCompile(`expect\("(.*)"\)`).FindAllStringSubmatch(read("reconciler_test.go"), -1) {
		expected = append(expected, call[1])
	}
	if len(files) != 7 || len(shown) == 0 || strings.Join(shown, "; ") != strings.Join(expected, "; ") {
		t.Errorf("the page has %d files, and shows %q where the test expects %q", len(files), shown, expected)
	}
}
