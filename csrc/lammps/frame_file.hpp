// Whole frames as extended XYZ, in eV and Angstrom.
#pragma once

#include <string>
#include <vector>

#include "pointers.h"

namespace LAMMPS_NS {

struct FrameAtom {
  tagint id;
  char symbol[4];
  double position[3], doubt, sigma, novelty;
};

// In order of ID, with the present cell and step. `info` is added to the comment line.
std::string frame_text(LAMMPS* lmp, std::vector<FrameAtom> atoms, const std::string& info);

// All three throw std::runtime_error, with a message that names the file.

// Sees that frames can be added. A last frame that was cut short is moved to PATH.cut, and then
// this gives true.
bool prepare_frame_file(const std::string& path);

// A write that fails is undone.
void append_frame(const std::string& path, const std::string& text);

void replace_frame(const std::string& path, const std::string& text);

}  // namespace LAMMPS_NS
