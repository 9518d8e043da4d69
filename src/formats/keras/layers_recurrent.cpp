
#include "formats/keras/tables.h"
#include "graph/recurrent.h"

namespace cnnscope::keras {
namespace {

using build::Cell;

/// One direction of LSTM, GRU or SimpleRNN, or of an RNN around one of their cells.
class RecurrentLayer {
 public:
  /// `prefix` tells one direction's weights from the other's.
  RecurrentLayer(Setup& layer, const std::string& prefix)
      : sequences_(layer.flag("return_sequences", false)),
        states_(layer.flag("return_state", false)),
        backwards_(layer.flag("go_backwards", false)) {
    layer.rearranges_axes();
    // A file keeps no state, so a stateful layer starts from zeros too. Masks are refused.
    layer.ignore("stateful unroll use_cudnn zero_output_for_mask");
    layer.require_off("time_major");
    if (layer.type != "RNN") {
      read_cell(layer, prefix, "cell/");
      return;
    }
    Setup cell = layer.inner_setup("cell", "cell/", "LSTMCell GRUCell SimpleRNNCell");
    read_cell(cell, prefix, "");
    cell.check_all_read();
  }

  size_t state_count() const { return cell_ == Cell::lstm ? 2 : 1; }

  /// Returns the output, and adds any states to the call's. A sequence is in the order in which it
  /// was made, or else the opposite one.
  Expr run(const Expr& x, Call& call, std::span<const Expr> initial, bool opposite) const {
    const int64_t width = build::gate_count(cell_) * units_;
    build::Recurrence layer{cell_, call.weight(kernel_, {x.extent(-1), width}),
                            call.weight(recurrent_kernel_, {units_, width})};
    if (bias_ >= 0 && reset_after_) {
      const Expr biases = call.weight(bias_, {2, width});
      layer.bias = item_at(biases, 0, 0);
      layer.recurrent_bias = item_at(biases, 0, 1);
    } else if (bias_ >= 0) {
      layer.bias = call.weight(bias_, {width});
    }
    layer.gate_activation = [&](const Expr& y) { return gate_activation_(y, call); };
    layer.activation = layer.cell_activation = [&](const Expr& y) { return activation_(y, call); };
    layer.backwards = backwards_;
    layer.reset_after = reset_after_;
    if (!initial.empty()) {
      check_length("initial_state", initial.size(), state_count());
      layer.initial_state = initial.front();
      layer.initial_cell = initial.back();
    }
    const build::RecurrentResult result = build::recurrent(x, layer);
    if (states_) call.more_outputs.push_back(result.state);
    if (states_ && cell_ == Cell::lstm) call.more_outputs.push_back(result.cell);
    if (!sequences_) return result.state;
    return backwards_ == opposite ? result.sequence : flipped(result.sequence, {1});
  }

  void turn_round() { backwards_ = !backwards_; }

 private:
  void read_cell(Setup& cell, const std::string& prefix, std::string_view folder) {
    cell.ignore("dropout recurrent_dropout implementation unit_forget_bias");
    cell_ = cell.type.starts_with("LSTM")  ? Cell::lstm
            : cell.type.starts_with("GRU") ? Cell::gru
                                           : Cell::simple;
    units_ = cell.positive("units");
    // Files from before the setting had no such GRU.
    reset_after_ = cell_ == Cell::gru && cell.flag("reset_after", cell.dialect.major >= 3);
    kernel_ = cell.weight(prefix + "kernel", WeightRole::other, true, folder);
    recurrent_kernel_ = cell.weight(prefix + "recurrent_kernel", WeightRole::other, true, folder);
    if (cell.flag("use_bias", true)) {
      bias_ = cell.weight(prefix + "bias", WeightRole::other, true, folder);
    }
    activation_ = cell.activation("activation", "tanh");
    if (cell_ != Cell::simple)
      gate_activation_ = cell.activation("recurrent_activation", "sigmoid");
  }

  bool sequences_;
  bool states_;
  bool backwards_;
  Cell cell_ = Cell::simple;
  int64_t units_ = 0;
  bool reset_after_ = false;
  int kernel_ = -1;
  int recurrent_kernel_ = -1;
  int bias_ = -1;
  Forward activation_;
  Forward gate_activation_;
};

/// Keras 2 lists them after the input, and Keras 3 names them.
std::vector<Expr> initial_states(Call& call) {
  call.require_off("constants");
  const std::vector<Expr> inputs = call.inputs();
  if (call.given("initial_state")) return call.inputs("initial_state");
  return {inputs.begin() + 1, inputs.end()};
}

Forward read_recurrent(Setup& setup) {
  return [layer = RecurrentLayer(setup, "")](const Expr& x, Call& call) {
    return layer.run(x, call, initial_states(call), false);
  };
}

Forward read_bidirectional(Setup& setup) {
  const auto direction = [&](std::string_view key, const std::string& name) {
    Setup inner = setup.inner_setup(key, name + "_layer/", "LSTM GRU SimpleRNN RNN");
    RecurrentLayer layer(inner, name + "/");
    inner.check_all_read();
    return layer;
  };
  const bool has_own = setup.given("backward_layer");
  const RecurrentLayer forward = direction("layer", "forward");
  RecurrentLayer backward = direction(has_own ? "backward_layer" : "layer", "backward");
  if (!has_own) backward.turn_round();
  const bool merges = !setup.has("merge_mode") || setup.given("merge_mode");
  const std::string_view mode = setup.choice("merge_mode", {"concat", "sum", "ave", "mul"});
  return [=](const Expr& x, Call& call) {
    const std::vector<Expr> states = initial_states(call);
    const size_t half = states.size() / 2;
    const Expr a = forward.run(x, call, std::span(states).first(half), false);
    const Expr b = backward.run(x, call, std::span(states).subspan(half), true);
    if (!merges) call.more_outputs.insert(call.more_outputs.begin(), b);
    return !merges            ? a
           : mode == "concat" ? build::concatenate(std::vector{a, b}, -1)
           : mode == "mul"    ? a * b
           : mode == "sum"    ? a + b
                              : (a + b) / 2;
  };
}

}  // namespace

std::span<const LayerRow> recurrent_layers() {
  static constexpr LayerRow kRows[] = {
      {"LSTM GRU", "units activation recurrent_activation use_bias", read_recurrent},
      {"SimpleRNN", "units activation use_bias", read_recurrent},
      {"RNN", "cell return_sequences return_state go_backwards", read_recurrent},
      {"Bidirectional", "layer merge_mode", read_bidirectional},
  };
  return kRows;
}

}  // namespace cnnscope::keras
