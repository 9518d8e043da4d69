// PyTorch's files that need Python code to run, and the line that converts each.
#include <algorithm>
#include <cctype>

#include "core/error.h"
#include "formats/pt2/archive.h"
#include "formats/pt2/pt2.h"

namespace cnnscope::pt2 {
namespace {

namespace fs = std::filesystem;

/// Enough of a pickle to hold the names of its first classes.
constexpr size_t kPickleStart = size_t{1} << 16;

/// As one word of a shell's command.
std::string shell_word(const fs::path& path) {
  const std::string text = (path.string().starts_with('-') ? "." / path : path).string();
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) ||
           std::string_view("/._-+@:,").find(static_cast<char>(c)) != std::string_view::npos;
  };
  if (std::ranges::all_of(text, is_plain)) return text;
  std::string word = "'";
  for (const char c : text) word += c == '\'' ? "'\\''" : std::string(1, c);
  return word + "'";
}

/// The file, and one to write in the current folder.
std::string with_output(const fs::path& path, std::string_view between, const char* extension) {
  return fmt::format("{} {}{}", shell_word(path), between,
                     shell_word(path.filename().replace_extension(extension)));
}

[[noreturn]] void refuse_weights(const fs::path& path, std::string_view what) {
  // torchvision's downloads are named as resnet18-f37072fd.pth is.
  const std::string stem = path.stem().string();
  const size_t dash = stem.find('-');
  const bool is_named = dash != stem.npos && stem.size() - dash == 9 &&
                        stem.find_first_not_of("0123456789abcdef", dash + 1) == stem.npos;
  const std::string name = is_named ? shell_word(stem.substr(0, dash)) : "NAME";
  fail(
      "is {}, without the network's code. If that is your own, load them into it and call "
      "cnnscope.convert. If it is torchvision's or timm's, {}: python -m cnnscope convert {}",
      what, is_named ? "convert it with" : "put its name for NAME in",
      with_output(path, fmt::format("-a {} -o ", name), ".pt2"));
}

[[noreturn]] void refuse_pickle(const fs::path& path, std::string_view pickle) {
  const auto names = [&](std::string_view word) { return pickle.find(word) != pickle.npos; };
  if (names("ultralytics.nn.")) {
    fail(
        "is an Ultralytics checkpoint, which needs that package to run. Convert it with: yolo "
        "export format=onnx model={}",
        shell_word(path));
  }
  if (names("models.yolo\n")) {
    fail(
        "is a YOLOv5 checkpoint, which needs that repository to run. In its folder, convert it "
        "with: python -c \"import sys, export; export.run(weights=sys.argv[1], include=['onnx'])\" "
        "{}",
        shell_word(absolute(path)));
  }
  if (!names("_forward_hooks")) refuse_weights(path, "a PyTorch checkpoint: pickled weights");
  fail(
      "is a whole pickled PyTorch module, and loading it runs its code. If you trust it, convert "
      "it with your input's shape in: python -c \"import sys, torch, cnnscope; cnnscope.convert("
      "torch.load(sys.argv[1], 'cpu', weights_only=False), sys.argv[2], torch.zeros(1, 3, 224, "
      "224))\" {}",
      with_output(path, "", ".pt2"));
}

bool is_checkpoint_folder(const fs::path& folder) {
  std::error_code ignored;
  const auto holds = [&](const char* name) { return exists(folder / name, ignored); };
  return holds("config.json") &&
         (holds("model.safetensors") || holds("model.safetensors.index.json"));
}

[[noreturn]] void refuse_folder(const fs::path& folder, std::string_view what) {
  const fs::path name = (absolute(folder) / "").lexically_normal().parent_path().filename();
  fail(
      "is {} timm or transformers checkpoint, which needs that library's code to run. Convert it "
      "with: python -m cnnscope convert {} -o {}",
      what, shell_word(folder), shell_word(name.string() + ".pt2"));
}

}  // namespace

void refuse_checkpoint_folder(const fs::path& path) {
  if (is_checkpoint_folder(path)) refuse_folder(path, "a");
  std::error_code ignored;
  if (exists(path / "pytorch_model.bin", ignored)) {
    fail(
        "is a timm or transformers checkpoint whose weights are pickled. Download its "
        "model.safetensors into the folder, and then run: python -m cnnscope convert {} -o "
        "model.pt2",
        shell_word(path));
  }
}

void refuse_checkpoint(const fs::path& path, const MappedFile& file) {
  const std::string_view contents = file.text();
  // The length of its header comes first, in eight bytes.
  const bool is_safetensors =
      contents.size() > 10 && contents.substr(4, 6) == std::string_view("\0\0\0\0{\"", 6);
  const bool is_old_pickle = contents.starts_with("\x80\x02\x8a\x0a");
  const fs::path folder = path.has_parent_path() ? path.parent_path() : ".";
  const std::string name = path.filename().string();
  if (((is_safetensors && name.starts_with("model")) || name == "config.json" ||
       name == "pytorch_model.bin") &&
      is_checkpoint_folder(folder)) {
    refuse_folder(folder, "part of a");
  }
  if (is_safetensors) refuse_weights(path, "a safetensors file: weights");
  if (is_old_pickle) refuse_pickle(path, contents.substr(0, kPickleStart));
  if (!contents.starts_with("PK\x03\x04")) return;
  const Archive archive(file.bytes(), nullptr);
  if (!archive.has("data.pkl")) return;
  if (!archive.has("constants.pkl"))
    refuse_pickle(path, archive.start_of("data.pkl", kPickleStart));
  fail(
      "is TorchScript, which needs PyTorch to run. Convert it with your input's shape in: "
      "python -c \"import sys, torch; torch.onnx.export(torch.jit.load(sys.argv[1], 'cpu'), "
      "torch.zeros(1, 3, 224, 224), sys.argv[2], dynamo=False)\" {}",
      with_output(path, "", ".onnx"));
}

}  // namespace cnnscope::pt2
