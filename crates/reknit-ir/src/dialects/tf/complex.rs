//! The ops on complex numbers that LiteRT has no kernel for.

use super::*;

ops! {
    /// `real + imaginary·i`.
    Complex = "tf.Complex"(real, imaginary) .is(Traits::ELEMENTWISE.and(Traits::BROADCASTS));
    /// The complex conjugate.
    Conj = "tf.Conj"(x) .tf_elementwise();
    /// The angles of complex numbers.
    Angle = "tf.Angle"(x) .tf_elementwise();
    /// The complex conjugate, with its axes permuted.
    ConjugateTranspose = "tf.ConjugateTranspose"(input, perm);

    /// The Fourier transform along the last axis.
    Fft = "tf.FFT"(input) .shapes(infer::like::<0>);
    /// The Fourier transform along the last two axes.
    Fft2d = "tf.FFT2D"(input) .shapes(infer::like::<0>);
    /// The Fourier transform along the last three axes.
    Fft3d = "tf.FFT3D"(input) .shapes(infer::like::<0>);
    /// The inverse Fourier transform along the last axis.
    Ifft = "tf.IFFT"(input) .shapes(infer::like::<0>);
    /// The inverse Fourier transform along the last two axes.
    Ifft2d = "tf.IFFT2D"(input) .shapes(infer::like::<0>);
    /// The inverse Fourier transform along the last three axes.
    Ifft3d = "tf.IFFT3D"(input) .shapes(infer::like::<0>);
    /// One side of the Fourier transform of real numbers, along the last three axes.
    Rfft3d = "tf.RFFT3D"(input, fft_length);
    /// The real numbers that have this side of a Fourier transform along the last axis.
    Irfft = "tf.IRFFT"(input, fft_length);
    /// The real numbers that have this side of a Fourier transform along the last two axes.
    Irfft2d = "tf.IRFFT2D"(input, fft_length);
    /// The real numbers that have this side of a Fourier transform along the last three axes.
    Irfft3d = "tf.IRFFT3D"(input, fft_length);
}
