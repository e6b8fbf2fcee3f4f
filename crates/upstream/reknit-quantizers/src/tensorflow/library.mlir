// What `quant-insert-quantized-functions` adds to a module. A real value is
// `scale · (stored − zero_point)`, and both parameters broadcast to the tensor.

func.func private @quantize_i8(%x: tensor<*xf32>, %scale: tensor<*xf32>, %zero_point: tensor<*xi32>) -> tensor<*xi8> {
  %low = "tf.Const"() {value = dense<-128.0> : tensor<f32>} : () -> tensor<f32>
  %high = "tf.Const"() {value = dense<127.0> : tensor<f32>} : () -> tensor<f32>
  %steps = "tf.Div"(%x, %scale) : (tensor<*xf32>, tensor<*xf32>) -> tensor<*xf32>
  %whole = "tf.Round"(%steps) : (tensor<*xf32>) -> tensor<*xf32>
  %zero = "tf.Cast"(%zero_point) {Truncate = false} : (tensor<*xi32>) -> tensor<*xf32>
  %shifted = "tf.AddV2"(%whole, %zero) : (tensor<*xf32>, tensor<*xf32>) -> tensor<*xf32>
  %raised = "tf.Maximum"(%shifted, %low) : (tensor<*xf32>, tensor<f32>) -> tensor<*xf32>
  %clamped = "tf.Minimum"(%raised, %high) : (tensor<*xf32>, tensor<f32>) -> tensor<*xf32>
  %stored = "tf.Cast"(%clamped) {Truncate = false} : (tensor<*xf32>) -> tensor<*xi8>
  return %stored : tensor<*xi8>
}

func.func private @dequantize_i8(%stored: tensor<*xi8>, %scale: tensor<*xf32>, %zero_point: tensor<*xi32>) -> tensor<*xf32> {
  %wide = "tf.Cast"(%stored) {Truncate = false} : (tensor<*xi8>) -> tensor<*xi32>
  %centred = "tf.Sub"(%wide, %zero_point) : (tensor<*xi32>, tensor<*xi32>) -> tensor<*xi32>
  %steps = "tf.Cast"(%centred) {Truncate = false} : (tensor<*xi32>) -> tensor<*xf32>
  %x = "tf.Mul"(%steps, %scale) : (tensor<*xf32>, tensor<*xf32>) -> tensor<*xf32>
  return %x : tensor<*xf32>
}

// The scale and the zero point with which 8 bits span the values of `x`, and zero.
func.func private @measure_i8(%x: tensor<*xf32>) -> (tensor<f32>, tensor<i32>) {
  %flat = "tf.Const"() {value = dense<-1> : tensor<1xi32>} : () -> tensor<1xi32>
  %axis = "tf.Const"() {value = dense<0> : tensor<1xi32>} : () -> tensor<1xi32>
  %zero = "tf.Const"() {value = dense<0.0> : tensor<f32>} : () -> tensor<f32>
  %low = "tf.Const"() {value = dense<-128.0> : tensor<f32>} : () -> tensor<f32>
  %steps = "tf.Const"() {value = dense<255.0> : tensor<f32>} : () -> tensor<f32>
  %narrowest = "tf.Const"() {value = dense<1.0e-6> : tensor<f32>} : () -> tensor<f32>
  %all = "tf.Reshape"(%x, %flat) : (tensor<*xf32>, tensor<1xi32>) -> tensor<?xf32>
  %least = "tf.Min"(%all, %axis) {keep_dims = false} : (tensor<?xf32>, tensor<1xi32>) -> tensor<f32>
  %greatest = "tf.Max"(%all, %axis) {keep_dims = false} : (tensor<?xf32>, tensor<1xi32>) -> tensor<f32>
  %min = "tf.Minimum"(%least, %zero) : (tensor<f32>, tensor<f32>) -> tensor<f32>
  %max = "tf.Maximum"(%greatest, %zero) : (tensor<f32>, tensor<f32>) -> tensor<f32>
  %span = "tf.Sub"(%max, %min) : (tensor<f32>, tensor<f32>) -> tensor<f32>
  %width = "tf.Maximum"(%span, %narrowest) : (tensor<f32>, tensor<f32>) -> tensor<f32>
  %scale = "tf.Div"(%width, %steps) : (tensor<f32>, tensor<f32>) -> tensor<f32>
  %below = "tf.Div"(%min, %scale) : (tensor<f32>, tensor<f32>) -> tensor<f32>
  %exact = "tf.Sub"(%low, %below) : (tensor<f32>, tensor<f32>) -> tensor<f32>
  %whole = "tf.Round"(%exact) : (tensor<f32>) -> tensor<f32>
  %zero_point = "tf.Cast"(%whole) {Truncate = false} : (tensor<f32>) -> tensor<i32>
  return %scale, %zero_point : tensor<f32>, tensor<i32>
}
