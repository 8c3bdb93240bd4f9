// Package ident makes keys of values that Go cannot compare, such as structs with slices in them.
package ident

import (
	"encoding/binary"
	"math"
	"reflect"
)

// Append adds bytes that are the same for two values only if these have one type and the same contents, bit for bit.
// A pointer counts by its address, unless it is v itself. The key means nothing to another process.
func Append(key []byte, v any) []byte {
	value := reflect.ValueOf(v)
	if value.Kind() == reflect.Pointer && !value.IsNil() {
		return AppendValue(appendType(key, value), value.Elem())
	}
	return appendTyped(key, value)
}

func appendType(key []byte, v reflect.Value) []byte {
	return binary.LittleEndian.AppendUint64(key, uint64(reflect.ValueOf(v.Type()).Pointer()))
}

func appendTyped(key []byte, v reflect.Value) []byte {
	if !v.IsValid() {
		return binary.LittleEndian.AppendUint64(key, 0)
	}
	return AppendValue(appendType(key, v), v)
}

// AppendValue is [Append] without the type, and takes unexported fields too.
func AppendValue(key []byte, v reflect.Value) []byte {
	switch v.Kind() {
	case reflect.Bool:
		if v.Bool() {
			return append(key, 1)
		}
		return append(key, 0)
	case reflect.Int, reflect.Int8, reflect.Int16, reflect.Int32, reflect.Int64:
		return binary.AppendVarint(key, v.Int())
	case reflect.Uint, reflect.Uint8, reflect.Uint16, reflect.Uint32, reflect.Uint64, reflect.Uintptr:
		return binary.AppendUvarint(key, v.Uint())
	case reflect.Float32, reflect.Float64:
		return appendFloat(key, v.Float())
	case reflect.Complex64, reflect.Complex128:
		return appendFloat(appendFloat(key, real(v.Complex())), imag(v.Complex()))
	case reflect.String:
		return append(binary.AppendUvarint(key, uint64(v.Len())), v.String()...)
	case reflect.Interface:
		return appendTyped(key, v.Elem())
	case reflect.Struct:
		for i := range v.NumField() {
			key = AppendValue(key, v.Field(i))
		}
		return key
	case reflect.Slice, reflect.Array:
		return appendElements(key, v)
	}
	return binary.LittleEndian.AppendUint64(key, uint64(v.Pointer()))
}

func appendFloat(key []byte, x float64) []byte {
	return binary.LittleEndian.AppendUint64(key, math.Float64bits(x))
}

func appendElements(key []byte, v reflect.Value) []byte {
	if v.Kind() == reflect.Slice && v.IsNil() {
		return append(key, 0)
	}
	key = binary.AppendUvarint(key, uint64(v.Len())+1)
	if v.Type() == reflect.TypeFor[[]byte]() {
		return append(key, v.Bytes()...)
	}
	for i := range v.Len() {
		key = AppendValue(key, v.Index(i))
	}
	return key
}
