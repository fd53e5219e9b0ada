package meshsim

import (
	"slices"
	"strings"
)

func setHeader(headers *map[string]string, name, value string) {
	if *headers == nil {
		*headers = map[string]string{}
	}
	(*headers)[strings.ToLower(name)] = value
}

func addHeader(headers *map[string]string, name, value string) {
	if earlier, ok := (*headers)[strings.ToLower(name)]; ok {
		value = earlier + "," + value
	}
	setHeader(headers, name, value)
}

func (d *Destination) removeHeaders(names []string) {
	for _, name := range names {
		d.Removed = append(d.Removed, strings.ToLower(name))
	}
	slices.Sort(d.Removed)
	d.Removed = slices.Compact(d.Removed)
}
