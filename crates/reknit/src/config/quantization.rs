use camino::{Utf8Path, Utf8PathBuf};
use clap::{
    Args,
    builder::{PossibleValuesParser, TypedValueParser},
};
use reknit_compiler::{Method, Precision};
use reknit_tensor::DType;

use super::Config;
use crate::cli::share;
use crate::cli::utf8_path;

#[derive(Args, Clone, Default, PartialEq)]
#[command(next_help_heading = "Quantization")]
pub(super) struct QuantizationChoices {
    /// Quantize the model; int8 and int16x8 need --calibration
    #[arg(long, value_name = "MODE", value_parser = one_of(Precision::ALL.map(|it| (it.name(), it))))]
    quantize: Option<Precision>,

    /// Samples of the inputs, as an .npz or .npy file. They make every mode with 8 bits or fewer more exact
    #[arg(long, value_name = "F.npz", value_parser = utf8_path())]
    calibration: Option<Utf8PathBuf>,

    /// How a tensor's range follows from the samples; percentile leaves out outliers [default: least-error]
    #[arg(long, value_name = "METHOD", value_parser = one_of([("least-error", Method::LeastError), ("min-max", Method::MinMax), ("percentile", Method::Percentile)]))]
    calibration_method: Option<Method>,

    /// A precision for some layers or kinds of op
    #[arg(long, value_name = "F.toml", value_parser = utf8_path())]
    recipe: Option<Utf8PathBuf>,

    /// Find the fastest mix of precisions whose error on the samples stays under
    /// this share of the output's range
    #[arg(long, value_name = "R", value_parser = share)]
    max_error: Option<f64>,

    /// The type of the inputs and outputs. With an integer one, no float may be left [default: float]
    #[arg(long, value_name = "TYPE", value_parser = one_of([("float", DType::F32), ("int8", DType::I8), ("uint8", DType::U8), ("int16", DType::I16)]))]
    io_type: Option<DType>,
}

impl QuantizationChoices {
    pub(super) fn apply(&self, config: &mut Config, folder: &Utf8Path) {
        let (settings, path) = (&mut config.settings.quantization, |it| folder.join(it));
        settings.precision = self.quantize.or(settings.precision);
        settings.method = self.calibration_method.unwrap_or(settings.method);
        settings.max_error = self.max_error.or(settings.max_error);
        settings.io = self.io_type.or(settings.io).filter(|it| !it.is_float());
        config.samples = self.calibration.as_ref().map(path).or(config.samples.take());
        config.recipe = self.recipe.as_ref().map(path).or(config.recipe.take());
    }
}

fn one_of<T: Copy + Send + Sync + 'static, const N: usize>(
    values: [(&'static str, T); N],
) -> impl TypedValueParser<Value = T> {
    let named = move |name: String| values.iter().find(|it| it.0 == name).unwrap_or(&values[0]).1;
    PossibleValuesParser::new(values.map(|it| it.0)).map(named)
}
