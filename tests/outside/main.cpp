// Prints each layer's name and shape, and draws it: outside MODEL PICTURE
#include <cnnscope/model.h>
#include <cnnscope/sheet.h>
#include <cnnscope/threads.h>

#include <cstdio>

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const cnnscope::Model model = cnnscope::Model::load(argv[1]);
  const cnnscope::Input picture[] = {{argv[2]}};
  const cnnscope::Job job = model.prepare(picture);
  const cnnscope::ThreadScope threads(2);
  for (const cnnscope::LayerValues& layer : job.run(job.select({}))) {
    if (!cnnscope::Sheet(layer).png().starts_with("\x89PNG")) return 1;
    std::printf("%s %s\n", layer.name.c_str(), cnnscope::to_string(layer.shape()).c_str());
  }
}
