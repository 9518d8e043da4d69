#pragma once

#include <span>

#include "formats/pt2/program.h"
#include "graph/model_source.h"

namespace cnnscope::pt2 {

Graph lower_program(const Program& program, std::span<const InputSpec> inputs,
                    std::span<const Shape> shapes, const StandIns& stand_ins);

}  // namespace cnnscope::pt2
