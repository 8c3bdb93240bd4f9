package canon

import (
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"strconv"
)

// Of turns a Go value into one for Encode, in a way that suits a key which is stored. Fields at their zero value are
// left out, so that a new field changes no old key. An integer with a String method goes by that name, so that its
// constants can be renumbered. Unexported fields count, and so do NaN, infinity and the sign of zero.
func Of(value any) any { return of(reflect.ValueOf(value)) }

func of(v reflect.Value) any {
	switch v.Kind() {
	case reflect.Invalid:
		return nil
	case reflect.Pointer, reflect.Interface:
		return of(v.Elem())
	case reflect.Bool:
		return v.Bool()
	case reflect.String:
		return v.String()
	case reflect.Float32, reflect.Float64:
		return float(v.Float())
	case reflect.Complex64, reflect.Complex128:
		return []any{float(real(v.Complex())), float(imag(v.Complex()))}
	case reflect.Slice, reflect.Array:
		elements := make([]any, v.Len())
		for i := range elements {
			elements[i] = of(v.Index(i))
		}
		return elements
	case reflect.Map:
		members := map[string]any{}
		for key, value := range v.Seq2() {
			members[fmt.Sprint(of(key))] = of(value)
		}
		return members
	case reflect.Struct:
		members := map[string]any{}
		for field, value := range v.Fields() {
			if !value.IsZero() || (value.CanFloat() && math.Signbit(value.Float())) {
				members[field.Name] = of(value)
			}
		}
		return members
	}
	return integer(v)
}

func float(f float64) any {
	text := strconv.FormatFloat(f, 'g', -1, 64)
	if math.IsNaN(f) || math.IsInf(f, 0) || text == "-0" {
		return text
	}
	return json.Number(text)
}

func integer(v reflect.Value) any {
	// An unexported field's methods can be called only on a copy.
	duplicate := reflect.New(v.Type()).Elem()
	var digits string
	switch {
	case v.CanInt():
		duplicate.SetInt(v.Int())
		digits = strconv.FormatInt(v.Int(), 10)
	case v.CanUint():
		duplicate.SetUint(v.Uint())
		digits = strconv.FormatUint(v.Uint(), 10)
	default:
		return v.Type().String()
	}
	if named, ok := duplicate.Interface().(fmt.Stringer); ok {
		return named.String()
	}
	return json.Number(digits)
}
