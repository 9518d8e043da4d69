// A file does not name the Python that compiled its code, so the code is read as each version would
// have written it. A reading holds only if it knows every instruction and the stack comes out even,
// and all readings that hold must agree.
#include "formats/keras/python_code.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <map>
#include <span>
#include <string>

namespace cnnscope::keras {
namespace {

struct NotArithmetic {};

void expect(bool holds) {
  if (!holds) throw NotArithmetic();
}

/// 0 stands for an instruction that a version lacks.
struct Opcodes {
  uint8_t nop = 9, load_const = 100, load = 124, store = 125, negative = 11, result = 83;
  uint8_t positive = 0, intrinsic = 0, resume = 0, binary = 0, load_two = 0, store_and_load = 0;
};

struct PythonVersion {
  /// The numbers before the instructions. The first counts arguments, and the last holds flags.
  int header_words;
  int keyword_only_word;
  Opcodes opcodes;
  /// An instruction has two bytes of argument or none, where later ones always have one.
  bool varies_in_length = false;
};

constexpr PythonVersion kPythonVersions[] = {
    {5, 1, {.positive = 10}, true},                              // 3.5
    {5, 1, {.positive = 10}},                                    // 3.6 and 3.7
    {6, 2, {.positive = 10}},                                    // 3.8 to 3.10
    {5, 2, {.positive = 10, .resume = 151, .binary = 122}},      // 3.11
    {5, 2, {.intrinsic = 173, .resume = 151, .binary = 122}},    // 3.12
    {5, 2, {30, 83, 85, 110, 42, 36, 0, 55, 149, 45, 88, 111}},  // 3.13
};

/// An operator's codes, as in `a + b` and `a += b`: its opcodes, and from 3.11 BINARY_OP's
/// arguments.
struct PythonOperator {
  Term::Kind kind;
  std::array<uint8_t, 2> opcodes;
  std::array<uint8_t, 2> arguments;
};

constexpr PythonOperator kPythonOperators[] = {
    {Term::Kind::add, {23, 55}, {0, 13}},          {Term::Kind::subtract, {24, 56}, {10, 23}},
    {Term::Kind::multiply, {20, 57}, {5, 18}},     {Term::Kind::divide, {27, 29}, {11, 24}},
    {Term::Kind::floor_divide, {26, 28}, {2, 15}}, {Term::Kind::mod, {22, 59}, {6, 19}},
    {Term::Kind::power, {19, 67}, {8, 21}},
};

struct MarshalReader {
  std::string_view take(uint64_t count) {
    expect(count <= rest.size());
    const std::string_view taken = rest.substr(0, count);
    rest.remove_prefix(count);
    return taken;
  }
  uint64_t little_endian(int bytes) {
    uint64_t value = 0;
    for (int i = 0; i < bytes; ++i) value |= uint64_t{static_cast<uint8_t>(take(1)[0])} << 8 * i;
    return value;
  }
  int64_t signed_word() { return static_cast<int32_t>(little_endian(4)); }
  /// The top bit only says that the object may be referred to later.
  char type() { return static_cast<char>(little_endian(1) & 0x7f); }

  /// NaN for None and for a docstring, which a function may hold but not compute with.
  double constant() {
    const char code = type();
    if (code == 'i') return static_cast<double>(signed_word());
    if (code == 'g') return std::bit_cast<double>(little_endian(8));
    if (code == 'l') {
      const int64_t digits = signed_word();
      double value = 0;
      for (int i = 0; i < std::abs(digits); ++i)
        value += std::ldexp(static_cast<double>(little_endian(2)), 15 * i);
      return digits < 0 ? -value : value;
    }
    const bool is_short = code == 'z' || code == 'Z';
    if (code != 'N') {
      expect(is_short || std::string_view("utaA").find(code) != std::string_view::npos);
      take(little_endian(is_short ? 1 : 4));
    }
    return NAN;
  }

  std::string_view rest;
};

/// Python's stack and local variables, which hold the places of terms.
struct TermStack {
  void push(const Term& term) {
    expect(std::isfinite(term.number));
    stack.push_back(terms.size());
    terms.push_back(term);
  }
  size_t pop() {
    expect(!stack.empty());
    const size_t top = stack.back();
    stack.pop_back();
    return top;
  }
  void load(uint64_t local) {
    expect(locals.contains(local));
    stack.push_back(locals[local]);
  }
  void store(uint64_t local) { locals[local] = pop(); }

  void apply(Term::Kind kind) {
    using enum Term::Kind;
    const size_t right = pop();
    const size_t left = pop();
    if (terms[left].kind != number || terms[right].kind != number)
      return push({kind, 0, left, right});
    // Python works on two numbers in double precision.
    const double a = terms[left].number;
    const double b = terms[right].number;
    expect(kind != floor_divide && kind != mod && (kind != divide || b != 0));
    push({number, kind == add        ? a + b
                  : kind == subtract ? a - b
                  : kind == multiply ? a * b
                  : kind == divide   ? a / b
                                     : std::pow(a, b)});
  }

  Arithmetic finish() {
    const size_t result = pop();
    expect(stack.empty() && terms[result].kind != Term::Kind::number);
    terms.resize(result + 1);
    return terms;
  }

  Arithmetic terms = {Term()};
  std::vector<size_t> stack;
  std::map<uint64_t, size_t> locals = {{0, 0}};
};

Arithmetic follow_instructions(MarshalReader code, std::span<const double> constants,
                               const PythonVersion& version) {
  constexpr uint64_t kFirstWithArgument = 90;
  constexpr uint64_t kIntrinsicPositive = 5;
  const Opcodes& ops = version.opcodes;
  if (ops.resume != 0) expect(code.little_endian(2) == ops.resume);
  TermStack state;
  while (true) {
    const uint64_t op = code.little_endian(1);
    expect(op != 0);
    const int width = !version.varies_in_length ? 1 : op < kFirstWithArgument ? 0 : 2;
    const uint64_t argument = code.little_endian(width);
    if (op == ops.result) break;
    if (op == ops.load_const) {
      expect(argument < constants.size());
      state.push({Term::Kind::number, constants[argument]});
    } else if (op == ops.load) {
      state.load(argument);
    } else if (op == ops.store) {
      state.store(argument);
    } else if (op == ops.load_two || op == ops.store_and_load) {
      op == ops.load_two ? state.load(argument >> 4) : state.store(argument >> 4);
      state.load(argument & 15);
    } else if (op == ops.negative) {
      state.push({Term::Kind::number, -1});
      state.apply(Term::Kind::multiply);
    } else if (op == ops.positive || (op == ops.intrinsic && argument == kIntrinsicPositive)) {
      expect(!state.stack.empty());
    } else if (op != ops.nop) {
      // BINARY_OP is followed by an empty cache entry.
      if (ops.binary != 0) expect(op == ops.binary && code.little_endian(2) == 0);
      const auto* found = std::ranges::find_if(kPythonOperators, [&](const PythonOperator& each) {
        return ops.binary != 0 ? std::ranges::count(each.arguments, argument) > 0
                               : std::ranges::count(each.opcodes, op) > 0;
      });
      expect(found != std::end(kPythonOperators));
      state.apply(found->kind);
    }
  }
  expect(code.rest.empty());
  return state.finish();
}

/// The names and line numbers that follow the constants do not bear on the result.
Arithmetic read_code_object(MarshalReader object, const PythonVersion& version) {
  constexpr uint64_t kLongestCode = 4096;
  // *args, **kwargs, and the kinds of generator and coroutine.
  constexpr uint64_t kUnusualCall = 0x4 | 0x8 | 0x20 | 0x80 | 0x100 | 0x200;
  expect(object.type() == 'c');
  std::vector<uint64_t> header(version.header_words);
  for (uint64_t& word : header) word = object.little_endian(4);
  expect(header[0] == 1 && header[version.keyword_only_word] == 0 &&
         (header.back() & kUnusualCall) == 0);
  expect(object.type() == 's');
  const std::string_view code = object.take(object.little_endian(4));
  expect(code.size() <= kLongestCode && object.type() == ')');
  std::vector<double> constants(object.little_endian(1));
  for (double& constant : constants) constant = object.constant();
  return follow_instructions({code}, constants, version);
}

std::string from_base64(std::string_view text) {
  constexpr std::string_view kDigits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string bytes;
  size_t pending = 0;
  int bits = 0;
  for (const char letter : text) {
    if (letter == '\n') continue;
    const size_t digit = kDigits.find(letter);
    if (digit == std::string_view::npos) break;
    pending = pending << 6 | digit;
    bits += 6;
    if (bits < 8) continue;
    bits -= 8;
    bytes += static_cast<char>(pending >> bits);
  }
  return bytes;
}

/// Each character of UTF-8 as one byte, up to the first that is too large for that.
std::string from_characters(std::string_view text) {
  std::string bytes;
  for (size_t i = 0; i < text.size(); ++i) {
    const auto lead = static_cast<uint8_t>(text[i]);
    if (lead >= 0x80 && (lead > 0xc3 || ++i == text.size())) break;
    bytes += static_cast<char>(lead < 0x80 ? lead : lead << 6 | (text[i] & 0x3f));
  }
  return bytes;
}

}  // namespace

std::optional<Arithmetic> read_arithmetic(std::string_view text) {
  // Keras 1 and the first releases of Keras 2 wrote the bytes as characters, with their zeros.
  const std::string bytes =
      text.find('\0') == std::string_view::npos ? from_base64(text) : from_characters(text);
  std::optional<Arithmetic> agreed;
  for (const PythonVersion& version : kPythonVersions) {
    try {
      Arithmetic reading = read_code_object({bytes}, version);
      if (agreed && reading != *agreed) return std::nullopt;
      agreed = std::move(reading);
    } catch (const NotArithmetic&) {
      continue;
    }
  }
  return agreed;
}

}  // namespace cnnscope::keras
