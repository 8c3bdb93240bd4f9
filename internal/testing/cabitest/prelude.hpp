#include <cstddef>
#include <string_view>
#include <type_traits>

// Go has no const, at any level of a pointer.
template <class T> struct Bare { using type = T; };
template <class T> struct Bare<const T> : Bare<T> {};
template <class T> struct Bare<T*> { using type = typename Bare<T>::type*; };
template <class T> using bare = typename Bare<T>::type;

template <class T, class U> constexpr bool same = std::is_same_v<bare<T>, bare<U>>;

template <class T> constexpr std::size_t size = sizeof(std::conditional_t<std::is_void_v<T>, char, T>);

// A Go byte also stands for char, whose sign depends on the processor.
template <class T, std::size_t bytes, bool sign>
constexpr bool integer = std::is_integral_v<T> && size<T> == bytes && (std::is_signed_v<T> == sign || same<T, char>);

#define SPELLING(name) #name
#define EXPANDED(name) std::string_view(SPELLING(name))
