#include "inspector_ops.h"

namespace ffi = xla::ffi;

// The tests link it in, or leave it to another library.
extern "C" float offset();

// The sum of squares of a vector, times an attribute.
ffi::Error Energy(ffi::Buffer<ffi::F32> x, float scale, ffi::ResultBuffer<ffi::F32> y) {
  if (x.dimensions().size() != 1) return ffi::Error::InvalidArgument("expected a vector");
  float sum = 0;
  for (size_t i = 0; i < x.element_count(); ++i) sum += x.typed_data()[i] * x.typed_data()[i];
  y->typed_data()[0] = scale * sum + offset();
  return ffi::Error::Success();
}

ffi::Error EnergyGradient(ffi::Buffer<ffi::F32> g, ffi::Buffer<ffi::F32> x, float scale,
                          ffi::ResultBuffer<ffi::F32> dx) {
  const size_t n = x.dimensions().back();
  for (size_t i = 0; i < x.element_count(); ++i) {
    dx->typed_data()[i] = 2 * scale * g.typed_data()[i / n] * x.typed_data()[i];
  }
  return ffi::Error::Success();
}

using In = ffi::Buffer<ffi::F32>;
INSPECTOR_OPS_HANDLER(energy, Energy, ffi::Ffi::Bind().Arg<In>().Attr<float>("scale").Ret<In>());
INSPECTOR_OPS_HANDLER(energy_gradient, EnergyGradient,
                      ffi::Ffi::Bind().Arg<In>().Arg<In>().Attr<float>("scale").Ret<In>());

INSPECTOR_OPS_MANIFEST(R"json({
  "version": 1,
  "ops": [
    {
      "name": "native::energy",
      "handlers": {"cpu": "energy"},
      "signature": "(n)->()",
      "dtypes": ["float32"],
      "attributes": {"scale": "float32"},
      "defaults": {"scale": 1.0},
      "gradient": "native::energy_gradient"
    },
    {
      "name": "native::energy_gradient",
      "handlers": {"cpu": "energy_gradient"},
      "signature": "(...),(...,n)->(...,n)",
      "attributes": {"scale": "float32"},
      "defaults": {"scale": 1.0}
    }
  ]
})json");
