package store

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/format/sniff"
)

var errEmpty = errs.Of(ErrDamaged, "the file is empty")

// parseJSON reads MIGraphX's layout, [[device, [[key, solution], ...]], ...], and its two legacy ones:
// [[key, solution], ...], and an object whose member names are keys.
func parseJSON(data []byte) (entries []Entry, err error) {
	data = sniff.UTF8(data)
	switch trimmed := bytes.TrimSpace(data); {
	case len(trimmed) == 0:
		return nil, errEmpty
	case trimmed[0] == '{':
		entries, err = parseMembers(data)
	case trimmed[0] == '[':
		entries, err = parsePairs(data)
	default:
		err = fmt.Errorf("it begins with %.16q", trimmed)
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok && !errors.Is(err, ErrDamaged) {
		line := 1 + bytes.Count(data[:min(int(syntax.Offset), len(data))], []byte("\n"))
		// The decoder tells an early end from other errors only by this text.
		if syntax.Error() == "unexpected end of JSON input" {
			err = errors.New("the file is cut short")
		}
		err = fmt.Errorf("line %d: %w", line, err)
	}
	if err != nil {
		return nil, errs.Of(ErrDamaged, "not a JSON problem cache: %w", err)
	}
	return entries, nil
}

func pairs(data []byte) (list [][]json.RawMessage, err error) {
	if err := json.Unmarshal(data, &list); err != nil {
		if _, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
			return nil, fmt.Errorf("want a list of pairs, got %.40s", bytes.Join(bytes.Fields(data[:min(len(data), 400)]), nil))
		}
		return nil, err
	}
	for i, pair := range list {
		if len(pair) != 2 {
			return nil, fmt.Errorf("item %d has %d elements, but a pair has 2", i, len(pair))
		}
	}
	return list, nil
}

func parsePairs(data []byte) (entries []Entry, err error) {
	outer, err := pairs(data)
	if err != nil {
		return nil, err
	}
	for _, pair := range outer {
		device, inner := NoDevice, [][]json.RawMessage{pair}
		if isDevice(pair) {
			if device, err = canonicalDevice(pair[0]); err != nil {
				return nil, err
			}
			if inner, err = pairs(pair[1]); err != nil {
				return nil, err
			}
		}
		for _, pair := range inner {
			e, err := Entry{Device: device}.with(pair[0], pair[1])
			if err != nil {
				return nil, fmt.Errorf("entry %d: %w", len(entries)+1, err)
			}
			entries = append(entries, e)
		}
	}
	return entries, nil
}

// isDevice tells a device with its entries from a legacy key with its solution, which may be a list too.
func isDevice(pair []json.RawMessage) bool {
	var members struct {
		Problem json.RawMessage `json:"problem"`
	}
	return pair[1][0] == '[' && json.Unmarshal(pair[0], &members) == nil && members.Problem == nil
}

// parseMembers goes by tokens, since a map would hide two members with one name.
func parseMembers(data []byte) (entries []Entry, err error) {
	if err := json.Unmarshal(data, new(json.RawMessage)); err != nil {
		return nil, err
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	if _, err := decoder.Token(); err != nil {
		return nil, err
	}
	for decoder.More() {
		var solution json.RawMessage
		name, err := decoder.Token()
		if err := errors.Join(err, decoder.Decode(&solution)); err != nil {
			return nil, err
		}
		e, err := Entry{Device: NoDevice}.with(fmt.Append(nil, name), solution)
		if err != nil {
			return nil, fmt.Errorf("entry %d: %w", len(entries)+1, err)
		}
		entries = append(entries, e)
	}
	return entries, nil
}

// formatJSON writes an entry a line, so that a diff reads well. With no device at all it keeps to the legacy layout.
func formatJSON(entries []Entry) []byte {
	var devices []string
	lines := map[string][][]byte{}
	for _, e := range entries {
		if lines[e.Device] == nil {
			devices = append(devices, e.Device)
		}
		lines[e.Device] = append(lines[e.Device], []byte("  ["+e.Key+", "+e.Solution+"]"))
	}
	list := func(items [][]byte) []byte { return fmt.Appendf(nil, "[\n%s\n]", bytes.Join(items, []byte(",\n"))) }
	if len(devices) == 1 && devices[0] == NoDevice {
		return append(list(lines[NoDevice]), '\n')
	}
	var groups [][]byte
	for _, device := range devices {
		groups = append(groups, fmt.Appendf(nil, "[%s, %s]", device, list(lines[device])))
	}
	return append(list(groups), '\n')
}
