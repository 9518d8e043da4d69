#include "formats/tflite/model_file.h"

#include <algorithm>

#include "core/error.h"
#include "core/input_limits.h"

namespace cnnscope::tflite {
namespace {

[[noreturn]] void fail_as_damaged() {
  fail<ModelError>(
      "this TensorFlow Lite file is damaged or cut short. Convert or download it again");
}

std::string type_of(const schema::OperatorCode& code) {
  const auto builtin = std::max(code.builtin(), static_cast<schema::Builtin>(code.old_builtin()));
  if (builtin == schema::Builtin::CUSTOM) return std::string(bytes_of(code.custom()));
  const std::string name = schema::EnumNameBuiltin(builtin);
  return name.empty() ? fmt::format("operator {}", static_cast<int>(builtin)) : name;
}

/// A flatbuffer may use one list or name many times over, so its size does not bound a reading.
class SubgraphReader {
 public:
  explicit SubgraphReader(const ModelFile& model) : model_(model) {}

  Subgraph read(const schema::Subgraph& stored) {
    Subgraph graph;
    for (const schema::Tensor* tensor : or_empty(stored.tensors())) {
      TensorInfo& added = graph.tensors.emplace_back(read_tensor(model_, *tensor));
      if (added.name.empty()) added.name = fmt::format("tensor_{}", graph.tensors.size() - 1);
      count(added.name.size());
    }
    const auto numbers = [&](const flatbuffers::Vector<int32_t>* list, int64_t least) {
      count(bytes_of(list).size());
      const auto is_known = [&](int64_t i) { return i >= least && i < std::ssize(graph.tensors); };
      if (!std::all_of(or_empty(list).begin(), or_empty(list).end(), is_known)) fail_as_damaged();
      return numbers_of(list);
    };
    graph.inputs = numbers(stored.inputs(), 0);
    graph.outputs = numbers(stored.outputs(), 0);
    const auto& codes = or_empty(model_.stored->codes());
    for (const schema::Operator* op : or_empty(stored.operators())) {
      if (op->code() >= codes.size()) fail_as_damaged();
      graph.operations.push_back(
          {type_of(*codes[op->code()]), op, numbers(op->inputs(), -1), numbers(op->outputs(), 0)});
      count(graph.operations.back().type.size());
    }
    return graph;
  }

 private:
  void count(size_t bytes) {
    if ((bytes_ += static_cast<int64_t>(bytes)) <= limits::kConfigBytes) return;
    fail("the model's description is past the limit of {} MB", limits::kConfigBytes >> 20);
  }

  const ModelFile& model_;
  int64_t bytes_ = 0;
};

}  // namespace

ModelFile::ModelFile(std::shared_ptr<const MappedFile> mapped) : file(std::move(mapped)) {
  // The weights of a larger model follow the flatbuffer.
  const auto* start = reinterpret_cast<const uint8_t*>(file->bytes().data());
  flatbuffers::Verifier verifier(
      start, std::min<size_t>(file->bytes().size(), FLATBUFFERS_MAX_BUFFER_SIZE - 1));
  if (!schema::VerifyModelBuffer(verifier)) fail_as_damaged();
  stored = schema::GetModel(start);
  SubgraphReader reader(*this);
  for (const auto* graph : or_empty(stored->subgraphs())) subgraphs.push_back(reader.read(*graph));
  if (subgraphs.empty()) fail_as_damaged();
}

std::string_view ModelFile::buffer(uint32_t number) const {
  const auto& buffers = or_empty(stored->buffers());
  if (number == 0 && buffers.size() == 0) return {};
  if (number >= buffers.size()) fail_as_damaged();
  const schema::Buffer& found = *buffers[number];
  if (found.offset() <= 1) return bytes_of(found.data());
  const std::string_view whole = file->text();
  if (found.offset() > whole.size() || found.size() > whole.size() - found.offset())
    fail_as_damaged();
  return whole.substr(found.offset(), found.size());
}

}  // namespace cnnscope::tflite
