// Package canon writes JSON in one canonical form, so that equal values are equal text:
// members are sorted, there is no space, and each number has one spelling, which is exact.
package canon

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// Text returns the canonical form of a JSON value.
func Text(data []byte) (string, error) {
	value, err := Decode(data)
	if err != nil {
		return "", err
	}
	return Encode(value), nil
}

// Decode parses a JSON value into maps, slices, strings, bools, nil and json.Number.
func Decode(data []byte) (value any, err error) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	if err := decoder.Decode(&value); err != nil {
		if errors.Is(err, io.EOF) {
			return nil, errors.New("there is no JSON value")
		}
		return nil, err
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return nil, errors.New("there is more after the JSON value")
	}
	return value, nil
}

// Encode returns the canonical form of what Decode or Of returned.
func Encode(value any) string { return string(appendValue(nil, value)) }

func appendValue(text []byte, value any) []byte {
	switch v := value.(type) {
	case map[string]any:
		text = append(text, '{')
		for i, name := range slices.Sorted(maps.Keys(v)) {
			text = appendValue(append(appendString(separate(text, i), name), ':'), v[name])
		}
		return append(text, '}')
	case []any:
		text = append(text, '[')
		for i, element := range v {
			text = appendValue(separate(text, i), element)
		}
		return append(text, ']')
	case string:
		return appendString(text, v)
	case json.Number:
		return append(text, number(string(v))...)
	case bool:
		return strconv.AppendBool(text, v)
	}
	return append(text, "null"...)
}

func separate(text []byte, i int) []byte {
	if i > 0 {
		return append(text, ',')
	}
	return text
}

func appendString(text []byte, s string) []byte {
	if strings.ContainsFunc(s, func(r rune) bool { return r < ' ' || r > '~' || r == '"' || r == '\\' }) {
		quoted, _ := json.Marshal(s) // Any string can be marshalled.
		return append(text, quoted...)
	}
	return append(append(append(text, '"'), s...), '"')
}

// number works on the digits, since a float64 would round a large integer.
func number(s string) string {
	const plainDigits = 40
	mantissa, exponent := s, int64(0)
	if i := strings.IndexAny(s, "eE"); i >= 0 {
		var err error
		if exponent, err = strconv.ParseInt(s[i+1:], 10, 48); err != nil {
			return s // No program means such a number, but it stays what it was.
		}
		mantissa = s[:i]
	}
	sign := ""
	if mantissa[0] == '-' {
		sign, mantissa = "-", mantissa[1:]
	}
	whole, fraction, _ := strings.Cut(mantissa, ".")
	padded := strings.TrimLeft(whole+fraction, "0")
	digits := strings.TrimRight(padded, "0")
	exponent += int64(len(padded) - len(digits) - len(fraction))
	switch point := int64(len(digits)) + exponent; {
	case digits == "":
		return "0"
	case exponent >= 0 && point <= plainDigits:
		return sign + digits + strings.Repeat("0", int(exponent))
	case exponent < 0 && point > 0:
		return sign + digits[:point] + "." + digits[point:]
	case exponent < 0 && point > -plainDigits:
		return sign + "0." + strings.Repeat("0", int(-point)) + digits
	}
	return sign + digits + "e" + strconv.FormatInt(exponent, 10)
}
