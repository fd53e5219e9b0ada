package appmesh

import (
	"bytes"
	"compress/flate"
	"context"
	"encoding/base64"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/service/appmesh"
	"github.com/aws/aws-sdk-go-v2/service/appmesh/types"

	"github.com/trafficshift/trafficshift/ownership"
)

// A claim is stored as a label under "trafficshift.dev/<id>", and its record in chunks under
// "trafficshift.dev/<id>.0" and so on. Together the chunks read "<count>:<base64 of deflate>".
// One TagResource call writes them all, and the count tells a reader to ignore chunks left over
// from a longer record. So the record is readable even before UntagResource has removed those.
const (
	maxTags     = 50
	maxTagValue = 256
	// maxRecord is far more than the engine could fit in the tags of one resource.
	maxRecord = 1 << 20
	// damaged stands in for a record that cannot be unpacked. The engine refuses it.
	damaged = "damaged"
)

type tags map[string]string

func labelKey(id string) string { return ownership.KeyPrefix + id }

func chunkKey(id string, i int) string { return labelKey(id) + "." + strconv.Itoa(i) }

// claimOf returns the ID of the claim that a tag belongs to, or "".
func claimOf(tagKey string) string {
	rest, ours := strings.CutPrefix(tagKey, ownership.KeyPrefix)
	if id, _, _ := strings.Cut(rest, "."); ours && tagKey != ownership.ClaimedLabel {
		return id
	}
	return ""
}

func (t tags) marks() (marks ownership.Marks) {
	for tagKey := range t {
		id := claimOf(tagKey)
		if _, seen := marks.Claims[id]; id == "" || seen {
			continue
		}
		if mark := (ownership.Mark{Label: t[labelKey(id)], Record: t.record(id)}); mark != (ownership.Mark{}) {
			marks = marks.Claim(id, mark)
		}
	}
	return marks
}

// countUserTags counts the tags that belong to no claim.
func (t tags) countUserTags() (n int) {
	for tagKey := range t {
		if claimOf(tagKey) == "" {
			n++
		}
	}
	return n
}

func (t tags) record(id string) string {
	first := t[chunkKey(id, 0)]
	if first == "" {
		return ""
	}
	head, text, _ := strings.Cut(first, ":")
	count, err := strconv.Atoi(head)
	if err != nil || count > maxTags {
		return damaged
	}
	for i := 1; i < count; i++ {
		text += t[chunkKey(id, i)]
	}
	packed := base64.NewDecoder(base64.RawStdEncoding, strings.NewReader(text))
	record, err := io.ReadAll(io.LimitReader(flate.NewReader(packed), maxRecord))
	if err != nil || len(record) == 0 {
		return damaged
	}
	return string(record)
}

// put adds the tags that store a claim.
func (t tags) put(id string, mark ownership.Mark) {
	t[labelKey(id)] = mark.Label
	if mark.Record == "" {
		return
	}
	// None of this can fail: the level is valid, and the buffer takes every write.
	var packed bytes.Buffer
	w, _ := flate.NewWriter(&packed, flate.BestCompression)
	_, _ = io.WriteString(w, mark.Record)
	_ = w.Close()
	text := base64.RawStdEncoding.EncodeToString(packed.Bytes())
	count := (len("00:") + len(text) + maxTagValue - 1) / maxTagValue
	text = strconv.Itoa(count) + ":" + text
	for i := range count {
		t[chunkKey(id, i)] = text[i*maxTagValue : min((i+1)*maxTagValue, len(text))]
	}
}

func tagsOf(marks ownership.Marks) tags {
	t := tags{}
	for id, mark := range marks.Claims {
		t.put(id, mark)
	}
	return t
}

// changes returns the tags to set, and then the keys to remove, to go from one set of marks to
// another. t is the present tags, which store from. A claim that is the same in both is left alone.
func (t tags) changes(from, to ownership.Marks) (set tags, remove []string) {
	set = tags{}
	for id, mark := range to.Claims {
		if from.Claims[id] != mark {
			set.put(id, mark)
		}
	}
	for _, tagKey := range slices.Sorted(maps.Keys(t)) {
		id := claimOf(tagKey)
		if _, kept := set[tagKey]; !kept && from.Claims[id] != to.Claims[id] {
			remove = append(remove, tagKey)
		}
	}
	if len(set) > 0 {
		// A claim that moves to a new ID must never be there twice, so the same call blanks the old one.
		for _, tagKey := range remove {
			if id := claimOf(tagKey); tagKey == labelKey(id) || tagKey == chunkKey(id, 0) {
				set[tagKey] = ""
			}
		}
	}
	return set, remove
}

func (t tags) refs() (refs []types.TagRef) {
	for _, tagKey := range slices.Sorted(maps.Keys(t)) {
		refs = append(refs, types.TagRef{Key: &tagKey, Value: pointerTo(t[tagKey])})
	}
	return refs
}

func (a api) readTags(ctx context.Context, k key, arn string) (tags, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	t := tags{}
	err := eachPage(func(token *string) (*string, error) {
		out, err := a.client.ListTagsForResource(ctx, &sdk.ListTagsForResourceInput{ResourceArn: &arn, Limit: pointerTo(int32(maxTags)), NextToken: token})
		for _, tag := range value(out).Tags {
			t[value(tag.Key)] = value(tag.Value)
		}
		return value(out).NextToken, err
	})
	return t, a.failure("ListTagsForResource", k, err)
}

func (a api) writeTags(ctx context.Context, k key, arn string, set tags, remove []string) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if len(set) > 0 {
		if _, err := a.client.TagResource(ctx, &sdk.TagResourceInput{ResourceArn: &arn, Tags: set.refs()}); err != nil {
			return a.failure("TagResource", k, err)
		}
	}
	if len(remove) == 0 {
		return nil
	}
	_, err := a.client.UntagResource(ctx, &sdk.UntagResourceInput{ResourceArn: &arn, TagKeys: remove})
	return a.failure("UntagResource", k, err)
}
