#pragma once

#include "formats/pt2/program.h"

namespace cnnscope::pt2 {

/// The operator of a node that stands where a module, or the model, returns a value.
inline constexpr std::string_view kResultMark = "alias_copy";

/// Names the layers and the inputs. `marks` is what cnnscope's own export adds to a file, or null:
/// the inputs' names under "inputs", and under "results" the module that each mark is for.
void name_layers(Program& program, const Json& marks);

}  // namespace cnnscope::pt2
