#pragma once

#include <array>
#include <bit>
#include <csignal>
#include <cstdint>
#include <cstdlib>
#include <cstring>

#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

namespace cinter::testing {

/// While one exists, AMX's instructions run on this thread of any x86-64 CPU. Where there is no AMX
/// they trap, and the handler decodes each and does what Intel's manual says. It aborts where the
/// manual raises an exception, as for tiles whose shapes don't fit.
class AmxModel {
 public:
  AmxModel() {
    constexpr int kRequestPermission = 0x1023;
    constexpr int kTileData = 18;
    syscall(SYS_arch_prctl, kRequestPermission, kTileData);
    struct sigaction action = {};
    action.sa_sigaction = on_trap;
    action.sa_flags = SA_SIGINFO;
    sigaction(SIGILL, &action, &before_);
  }
  ~AmxModel() { sigaction(SIGILL, &before_, nullptr); }
  AmxModel(const AmxModel&) = delete;
  AmxModel& operator=(const AmxModel&) = delete;

  /// Whether a kernel has left the tiles configured.
  [[nodiscard]] static bool holds_tiles() { return state().config.palette != 0; }

 private:
  struct Config {
    std::uint8_t palette;
    std::array<std::uint8_t, 15> zeros;
    std::array<std::uint16_t, 16> row_bytes;
    std::array<std::uint8_t, 16> rows;
  };
  using Tile = std::array<std::array<std::uint32_t, 16>, 16>;
  struct State {
    Config config;
    std::array<Tile, 8> tiles;
  };

  static State& state() {
    static State one;
    return one;
  }

  static void expect(bool condition) {
    if (!condition) std::abort();
  }

  static void configure(const void* memory) {
    State& s = state() = {};
    std::memcpy(&s.config, memory, sizeof s.config);
    expect(s.config.palette == 1 && s.config.zeros == decltype(s.config.zeros){});
    for (int i = 0; i < 16; ++i) {
      expect(s.config.rows[i] <= (i < 8 ? 16 : 0) && s.config.row_bytes[i] <= 64 &&
             (s.config.rows[i] == 0) == (s.config.row_bytes[i] == 0));
    }
  }

  static void move(int tile, char* memory, std::int64_t stride, bool loads) {
    State& s = state();
    expect(s.config.rows[tile] > 0 && s.config.row_bytes[tile] % 4 == 0);
    if (loads) s.tiles[tile] = {};
    for (int row = 0; row < s.config.rows[tile]; ++row) {
      void* inside = s.tiles[tile][row].data();
      void* outside = memory + row * stride;
      std::memcpy(loads ? inside : outside, loads ? outside : inside, s.config.row_bytes[tile]);
    }
  }

  static std::uint32_t dot_of_bytes(std::uint32_t sum, std::uint32_t a, std::uint32_t b) {
    for (const int bit : {0, 8, 16, 24})
      sum += static_cast<std::uint8_t>(a >> bit) * static_cast<std::int8_t>(b >> bit);
    return sum;
  }

  static std::uint32_t dot_of_bf16(std::uint32_t sum, std::uint32_t a, std::uint32_t b) {
    const auto number = [](std::uint32_t bits) { return std::bit_cast<float>(bits); };
    return std::bit_cast<std::uint32_t>(number(sum) + number(a << 16) * number(b << 16) +
                                        number(a & 0xffff0000) * number(b & 0xffff0000));
  }

  static void multiply(int sum, int a, int b, decltype(dot_of_bytes) dot) {
    auto& [config, tiles] = state();
    expect(sum != a && sum != b && a != b && config.rows[sum] > 0 &&
           config.rows[sum] == config.rows[a] && config.row_bytes[sum] == config.row_bytes[b] &&
           config.row_bytes[a] == 4 * config.rows[b]);
    for (int m = 0; m < config.rows[sum]; ++m) {
      for (int k = 0; k < config.rows[b]; ++k) {
        for (int n = 0; n < config.row_bytes[sum] / 4; ++n)
          tiles[sum][m][n] = dot(tiles[sum][m][n], tiles[a][m][k], tiles[b][k][n]);
      }
    }
  }

  /// Each is a VEX prefix of three bytes, an opcode, a ModRM byte, and perhaps an address.
  static void on_trap(int /*signal*/, siginfo_t* /*info*/, void* context) {
    constexpr std::array kRegisters = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP,
                                       REG_RSI, REG_RDI, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                       REG_R12, REG_R13, REG_R14, REG_R15};
    greg_t* registers = static_cast<ucontext_t*>(context)->uc_mcontext.gregs;
    const auto* code = std::bit_cast<const std::uint8_t*>(registers[REG_RIP]);
    expect(code[0] == 0xc4 && (code[1] & 31) == 2);
    const int mode = code[4] >> 6;
    const int first = code[4] >> 3 & 7;
    const int second = code[4] & 7;
    const int third = ~code[2] >> 3 & 15;
    int length = 5;
    std::int64_t address = 0;
    std::int64_t scaled = 0;
    if (mode != 3) {
      const int sib = second == 4 ? code[length++] : 4 << 3 | second;
      const int index = (sib >> 3 & 7) | (~code[1] >> 3 & 8);
      if (index != 4) scaled = registers[kRegisters[index]] << (sib >> 6);
      address = registers[kRegisters[(sib & 7) | (~code[1] >> 2 & 8)]];
      if (mode == 1) address += static_cast<std::int8_t>(code[length++]);
      if (mode == 2) {
        std::int32_t displacement = 0;
        std::memcpy(&displacement, code + length, sizeof displacement);
        address += displacement;
        length += sizeof displacement;
      }
    }
    switch (code[3] << 4 | (code[2] & 3)) {  // The opcode, and the prefix that it implies.
      case 0x490:
        if (mode == 3) {
          state() = {};
        } else {
          configure(std::bit_cast<const void*>(address + scaled));
        }
        break;
      case 0x4b3: move(first, std::bit_cast<char*>(address), scaled, true); break;
      case 0x4b2: move(first, std::bit_cast<char*>(address), scaled, false); break;
      case 0x5c2: multiply(first, second, third, dot_of_bf16); break;
      case 0x5e1: multiply(first, second, third, dot_of_bytes); break;
      default: std::abort();
    }
    registers[REG_RIP] += length;
  }

  struct sigaction before_ = {};
};

}  // namespace cinter::testing
