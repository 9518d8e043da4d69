// Prints each layer's name and shape: outside MODEL PICTURE
#include <cnnscope/model.h>

#include <cstdio>

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const cnnscope::Model model = cnnscope::Model::load(argv[1]);
  const cnnscope::Input picture[] = {{argv[2]}};
  const cnnscope::Job job = model.prepare(picture);
  for (const cnnscope::LayerValues& layer : job.run(job.select({}))) {
    std::printf("%s %s\n", layer.name.c_str(), cnnscope::to_string(layer.shape()).c_str());
  }
}
